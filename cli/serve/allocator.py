"""Has glibc's allocator return freed memory to the system. With another C library, nothing is done.

Each TLS connection reserves 256 KiB and uses little of it. Placed on freed pages that are still resident, all of it
would count, and the next large answer would need new pages.
"""

import asyncio
import ctypes
import time

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_OPTIONS = {
    _M_ARENA_MAX: 1,  # Threads are rare here, and each would keep freed memory of its own.
    # Larger blocks are returned when freed. Every TLS read asks for 256 KiB, and must not cost system calls.
    _M_MMAP_THRESHOLD: 260 << 10,
    _M_TRIM_THRESHOLD: 1 << 20,
}
_TRIM_SECONDS = 0.5
_BUSY_CPU_SECONDS = 0.05


def _glibc() -> ctypes.CDLL | None:
    library = ctypes.CDLL(None)
    return library if hasattr(library, "gnu_get_libc_version") else None


def tune_allocator() -> None:
    if glibc := _glibc():
        for option, value in _OPTIONS.items():
            glibc.mallopt(option, value)


async def trim_heap() -> None:
    """Return the free pages within the heap, whenever the process has done some work."""
    glibc, trimmed_at = _glibc(), 0.0
    while True:
        await asyncio.sleep(_TRIM_SECONDS)
        if glibc and time.process_time() - trimmed_at > _BUSY_CPU_SECONDS:
            glibc.malloc_trim(0)
            trimmed_at = time.process_time()
