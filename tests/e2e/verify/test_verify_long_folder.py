"""A folder so long that it is read far ahead of its checks, and has three levels of tiles."""

import pytest
from support import logs
from support.auditor import auditor_fixture  # noqa: F401
from support.dishonest_log import History, write_folder

SIZE = 2**16 + 300


@pytest.fixture(scope="module")
def history():
    return History(genesis=False).add(*[b"%032d" % i for i in range(SIZE)])


def test_its_tree_proves_earlier_checkpoints(auditor, history):
    audit = ["audit", "--tree-only", *auditor.source("dir", history)]
    for size in (1, 256, 257, 2**16 - 1, 2**16, 2**16 + 256, SIZE):
        auditor.json(*audit, "--since", auditor.file(history.checkpoint(size)))
    fork = History(key=history.key, genesis=False).add(*history.entries[:299], b"other")
    assert "--since" in auditor.failure(*audit, "--since", auditor.file(fork.checkpoint()))


def test_the_earliest_fault_is_the_one_that_is_named(auditor, history, home, monkeypatch):
    auditor.trusting(history.policy)
    audit = ["audit", "--tree-only", "--dir"]

    def damaged_folder(name):
        segment = write_folder(history, home.work / name) / f"segments/{0:020}.seg"
        _, start, _ = list(logs.records(segment))[2 * 200]
        logs.flip(segment, start + 20)
        return home.work / name

    assert "after 51200 commits is damaged" in auditor.failure(*audit, damaged_folder("one"))
    for index in (0, 51199):
        entries = history.entries
        with monkeypatch.context() as patch:
            patch.setattr(history, "entries", [*entries[:index], b"other", *entries[index + 1 :]])
            cause = auditor.failure(*audit, damaged_folder(f"two-{index}"))
        assert f"up to index {index | 255} do not give the stored root" in cause
