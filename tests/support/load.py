"""Requests that keep coming while a test does something to Hedgerow."""

import threading
from contextlib import contextmanager

from tests.support.waiting import eventually


class Load:
    def __init__(self):
        self.done = []
        self.failures = []

    def carry_on(self, requests=20):
        """Wait for so many more requests."""
        target = len(self.done) + requests
        eventually(lambda: self.failures or len(self.done) >= target)


@contextmanager
def steadily(*requests, pause=0.02):
    """Repeat each request on a thread of its own for the length of the block, and assert that none of them failed."""
    load, stop = Load(), threading.Event()

    def repeat(request):
        while not stop.wait(pause):
            try:
                load.done.append(request())
            except Exception as error:
                load.failures.append(error)

    threads = [threading.Thread(target=repeat, args=[request]) for request in requests]
    for thread in threads:
        thread.start()
    try:
        load.carry_on()
        yield load
        load.carry_on()
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert load.failures == []
