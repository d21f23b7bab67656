"""The JavaScript verifier gives the answer in each vector, as the C one must in its unit tests."""

import json

from support import programs

FILES = sorted((programs.REPOSITORY / "spec" / "vectors").glob("*.json"))
INPUTS = {"name", "entry", "vkey", "type", "policy", "note", "receipt", "leaf", "proof"}
INPUTS |= {"old_size", "old_root", "new_size", "new_root", "reported_run"}
OTHER_INPUTS = {"inclusion": {"index", "size", "root"}, "admission": {"origin"}}
OTHER_INPUTS["rows"] = {"entries", "bodies", "counted"}  # The viewer has no use for the last two.
RUN = "import('/tests/web/vectors.js').then((m) => m.answerAll(arguments[0])).then(arguments[1])"


def expected(file, case):
    inputs = INPUTS | OTHER_INPUTS.get(file.stem, set())
    answer = {name: value for name, value in case.items() if name not in inputs}
    answer.get("commit", {}).pop("body", None)  # The viewer keeps it decoded.
    return answer


def test_every_vector(viewer, browser):
    assert len(FILES) >= 9
    wrong = []
    with browser.static_host() as host:
        viewer.open(f"{host}/web/static/#/files")
        for file in FILES:
            answers = json.loads(viewer.driver.execute_async_script(RUN, file.stem))
            for case, answer in zip(json.loads(file.read_text())["cases"], answers, strict=True):
                want = expected(file, case)
                if (got := {name: answer.get(name) for name in want}) != want:
                    wrong.append((file.name, case["name"], got, want))
    assert not wrong
