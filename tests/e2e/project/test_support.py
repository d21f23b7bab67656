"""The tests' own helpers, where a fault would only make some other test fail now and then."""

import os
import socket
import threading

import pytest
from support.small_disk import small_disk


def test_the_disk_is_left_while_a_thread_that_began_on_it_still_runs(home):
    folder, done = os.getcwd(), threading.Event()
    thread = threading.Thread(target=done.wait)
    try:
        with small_disk(home, "1m"):
            assert home.nightlog.is_mount()
            thread.start()
        assert (home.nightlog.is_mount(), os.getcwd()) == (False, folder)
    finally:
        done.set()


def test_a_stopped_log_keeps_its_port(log):
    url = log.url
    log.kill()
    with socket.socket() as other, pytest.raises(OSError, match="in use"):
        other.bind(("127.0.0.1", int(url.rpartition(":")[2])))
    assert log.start(same_port=True).url == url


def test_a_kill_during_the_leak_check_is_no_report_and_hides_none(home):
    report = home.reports / "report.7"
    notice = "==8==Unable to get registers from thread 7.\n"
    leak = "==7==ERROR: LeakSanitizer: detected memory leaks\n"
    report.write_text(notice + leak)
    assert home.sanitizer_reports() == leak
    report.write_text(notice)
    assert home.sanitizer_reports() == ""
