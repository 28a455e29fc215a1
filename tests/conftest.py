import gc
import os
import signal

import pytest

pytest.register_assert_rewrite("tests.support")
pytest_plugins = ["tests.support.fixtures"]

# A shell makes its background jobs ignore Ctrl-C. Children would inherit that, and some tests interrupt them.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Several control planes share the cores, so they need not collect garbage often or spread over threads.
os.environ.setdefault("GOGC", "300")
os.environ.setdefault("GOMAXPROCS", "1")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is collected lives to the end of the run, so no garbage collection need walk it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(items):
    """The tests of the whole product take minutes each. They go first, so that no job is left alone with one."""
    items.sort(key=lambda item: item.path.parent.name != "system")
