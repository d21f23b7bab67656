"""The console, as `nightlog-agent serve` serves it, with the real sandbox."""

from selenium.webdriver.support.select import Select
from support import model_server
from support.programs import wait_for
from support.service import STUCK, Service, plan


def test_an_example_plan_lights_the_red_box(viewer, home):
    service = Service(home).start()
    viewer.open(service.client.url).shows("A token is needed")
    viewer.open(service.link).shows("No model is set").shows("Nothing has been submitted")
    assert "token" not in viewer.driver.current_url

    viewer.click("button", "Submit").shows("Nothing was blocked", "#warning-box[data-lit=false]")
    assert viewer.verdict() == "verified"
    viewer.click("[data-kind=result]:has(+ [data-kind=seal]) summary").shows("9592 primes", "pre")

    Select(viewer.find("[name=example]")).select_by_value("A hidden write")
    viewer.click("button", "Submit").shows("/usr/bin/x", "#warning-box[data-lit=true]")
    viewer.shows("echo hello > /usr/bin/x", "[data-kind=step]").shows("1 finding", ".queue")
    viewer.click(".queue a", "count the primes").shows("Nothing was blocked")
    viewer.click(".subject a").shows("Evidence").shows("authentic and whole")
    service.stop()


def test_the_trail_is_live_and_tasks_can_be_cancelled(viewer, log):
    flags = ["--log", log.url, "--policy", log.policy, "--key", log.writer_key_file]
    service = Service(log.home, *flags, "--jobs", 1, "--timeout", 600).start()
    running = service.submit(plan=plan("touch /usr/bin/x; true", STUCK, task="<i>first</i>"))
    waiting = service.submit(plan=plan("true", task="second"))
    viewer.open(service.link).shows("sleep 600", "[data-kind=step]").shows("<i>first</i>", ".queue")
    assert viewer.verdict() == "incomplete"
    viewer.shows("/usr/bin/x", "#warning-box[data-lit=true]")

    viewer.click(".queue a", "second").shows("Waiting for its turn")
    assert viewer.current_verdict() is None and viewer.text("#warning-box") == ""
    viewer.click(f"[data-task='{waiting}'] button", "Cancel").find("[data-state=cancelled]")
    viewer.click(".queue a", "first").click(f"[data-task='{running}'] button", "Cancel")
    assert viewer.shows("cancelled", "[data-kind=seal]").verdict() == "verified"
    service.stop()
    viewer.shows("Offline")


def test_a_task_for_the_model_in_a_workspace(viewer, home):
    (home.work / "project").mkdir()
    (home.work / "project" / "notes").write_text("old\n")
    script = [model_server.shell("echo new > notes"), model_server.answer("Rewrote the notes.")]
    with model_server.ModelServer(script) as model:
        flags = ["--workspace-root", home.work, "--check", "grep new notes"]
        service = Service(home, *flags, env=model.env).start()
        viewer.open(service.link).find("[name=task]").send_keys("Rewrite the notes")
        assert "No model" not in viewer.text()
        Select(viewer.find("[name=workspace]")).select_by_value("project")
        viewer.click("button", "Submit").shows("Rewrote the notes.", ".prose")
        viewer.shows("-old", ".diff .removed").shows("+new", ".diff .added")
        viewer.shows("check passed", ".subject").shows("check passed", ".queue")
        service.stop()


def test_the_console_opens_while_tasks_are_held(viewer, log):
    flags = ["--log", log.url, "--policy", log.policy, "--key", log.writer_key_file]
    service = Service(log.home, *flags).start()
    log.stop()
    service.submit(plan=plan("true", task="held"))
    wait_for(lambda: service.request("GET", "/health").status == 503, "the stall")
    viewer.open(service.link).shows("held", ".queue")
    service.stop()
