"""Mistakes in the model's settings are reported before anything is recorded."""

import socket
import ssl
import subprocess

import pytest
from support import programs
from support.model_runs import new_run, read_run, run_script
from support.model_server import KEY, MODEL, ModelServer, Raw, answer, error, shell


@pytest.fixture(scope="module")
def log():
    with programs.scratch_log() as log:
        yield log.start()


MISTAKES = {
    "no model": (
        {"env": {"NIGHTLOG_MODEL": None}, "models": ["a", "b"]},
        "NIGHTLOG_MODEL",
        ": a, b",
    ),
    "many models": (
        {"env": {"NIGHTLOG_MODEL": None}, "models": [f"maker/model-{n}" for n in range(300)]},
        "maker/model-0, ",
        " more\n",
    ),
    "unknown model": ({"models": ["a"]}, "does not exist", "--model", ": a"),
    "wrong key": (
        {"env": {"OPENAI_API_KEY": "wrong-key-123456"}},
        "refused the key in OPENAI_API_KEY",
    ),
    "no key for llama.cpp": (
        {
            "env": {"OPENAI_API_KEY": None},
            "listing": Raw({"data": [{"id": MODEL, "owned_by": "llamacpp"}]}),
        },
        "needs a key",
    ),
    "no key": ({"env": {"OPENAI_API_KEY": None}}, "needs a key; set OPENAI_API_KEY"),
    "no credit": ({"checks": [error(402, "top up")]}, "no credit", "top up"),
    "a web page": ({"checks": [Raw("<html>Welcome</html>")]}, "check OPENAI_BASE_URL"),
    "no server": ({"env": {"OPENAI_BASE_URL": None}}, "OPENAI_BASE_URL", "VULTR_INFERENCE_API_KEY"),
    "no steps": ({"env": {"NIGHTLOG_MAX_STEPS": "0"}}, "max-steps"),
    "long replies": ({"env": {"NIGHTLOG_REPLY_TOKENS": "20000"}}, "half of --context"),
    "no authority": ({"env": {"NIGHTLOG_MODEL_CA_FILE": "missing.pem"}}, "--model-ca-file"),
}


@pytest.mark.parametrize("mistake", MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_named_and_starts_no_run(log, mistake):
    settings, *words = mistake
    run = run_script(log, [], **settings)
    assert run.result.status in (1, 2) and run.commits == [] and run.model.requests == []
    for word in words:
        assert word in run.result.stderr
    assert "wrong-key-123456" not in run.result.stderr


def run_at(log, url):
    name, arguments = new_run(log)
    env = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": KEY}
    result = log.home.run("agent", *arguments, "--model", "test-model", "Task", env=env)
    return read_run(log, name, result)


def test_a_server_that_is_down_is_reported_at_once(log):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        run = run_at(log, f"http://127.0.0.1:{unheard.getsockname()[1]}/v1")
    assert run.result.status == 1 and run.commits == []
    assert "cannot reach the model server" in run.result.stderr
    assert "asking again" not in run.result.stderr


def test_a_url_without_v1_gets_the_hint(log):
    with ModelServer() as model:
        run = run_at(log, model.url.removesuffix("/v1"))
    assert run.commits == [] and "usually ends in /v1" in run.result.stderr


@pytest.mark.parametrize("listing", [None, Raw(status=404), Raw(status=501)], ids=[200, 404, 501])
def test_a_scripted_server_loses_no_reply_to_the_check(log, listing):
    run = run_script(log, [answer("Done.")], listing=listing).done()
    assert run.model.check_requests == []


def test_a_key_that_the_list_does_not_need_fails_the_first_turn(log):
    listing = Raw({"data": [{"id": MODEL}]})
    run = run_script(log, [], listing=listing, env={"OPENAI_API_KEY": "wrong-key-123456"})
    assert run.failed("refused the key in OPENAI_API_KEY").commands == []


@pytest.mark.long
def test_only_the_first_reply_is_waited_for_briefly(log):
    broken = [error(500, "out of memory", retry_after=1)] * 8
    run_script(log, [*broken, answer("Done.")]).failed("out of memory")
    run_script(log, [shell("true"), *broken, answer("Done.")]).done()


def test_a_model_that_is_still_loading_is_waited_for(log):
    loading = error(503, "Loading model", code=503, type="unavailable_error")
    run = run_script(log, [answer("Done.")], checks=[loading], key=None).done()
    assert len(run.model.check_requests) == 2


def test_the_key_goes_only_to_a_server_whose_certificate_is_trusted(log):
    pem = log.home.work / "model.pem"
    request = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=model"]
    files = ["-keyout", pem.with_suffix(".key"), "-out", pem]
    subprocess.run([*request, "-addext", "subjectAltName=IP:127.0.0.1", *files], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem, pem.with_suffix(".key"))
    refused = run_script(log, [], tls=tls)
    assert "--model-ca-file" in refused.result.stderr and refused.model.check_requests == []
    trusted = run_script(log, [answer("Done.")], "--model-ca-file", pem, tls=tls).done()
    assert len(trusted.model.check_requests) == 1  # A hosted list proves neither key nor credit.
