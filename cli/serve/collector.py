"""Keeps the pauses of Python's cycle collector short, however large the caches grow.

A full collection walks every object while nothing else runs. Those that survive one are nearly all cached records,
which hold no cycles and are freed by their reference counts, so they are set aside and not walked again.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

MOST_SURVIVORS = 10_000
# The few cycles that were in use when set aside can be freed only by walking everything once more.
BATCHES_PER_SWEEP = 1000
_OLDEST = 2
# The calls in flight seldom add up to the first, and with the others few objects pile up between two full collections.
_THRESHOLDS = 4000, 1, 1


@contextmanager
def short_pauses() -> Iterator[None]:
    """Enter once the imports are done, since what they made lives for ever."""
    batches = 0

    def set_survivors_aside(phase: str, details: dict[str, int]) -> None:
        nonlocal batches
        if phase == "stop" and details["generation"] == _OLDEST and len(gc.get_objects(_OLDEST)) > MOST_SURVIVORS:
            batches += 1
            if batches % BATCHES_PER_SWEEP:
                gc.freeze()
            else:
                gc.unfreeze()

    usual = gc.get_threshold()
    gc.collect()
    gc.freeze()
    gc.collect()  # Python puts off a full collection in proportion to what survived the last, which is now nothing.
    gc.set_threshold(*_THRESHOLDS)
    gc.callbacks.append(set_survivors_aside)
    try:
        yield
    finally:
        gc.callbacks.remove(set_survivors_aside)
        gc.set_threshold(*usual)
        gc.unfreeze()
