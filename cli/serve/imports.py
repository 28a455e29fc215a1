"""Makes a server's imports cheaper. They are half of the time and the memory that it takes to start."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module


@contextmanager
def lasting_objects() -> Iterator[None]:
    """What imports make lives for ever, so the cycle collector need not walk it, during them or afterwards."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def import_fastapi() -> None:
    """Leave its OpenAPI models unbuilt, since the webhook serves no schema. Pydantic would build them on first use."""
    from pydantic import BaseModel

    usual = BaseModel.model_config
    BaseModel.model_config = usual | {"defer_build": True}
    try:
        import_module("fastapi")
    finally:
        BaseModel.model_config = usual
