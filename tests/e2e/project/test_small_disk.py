"""A small disk must not outlast its `with`, or it would affect the tests that follow."""

import os
import threading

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
