import platform
import subprocess
import sys

import pytest

from tests.support import ROOT

PROGRAM = """
import asyncio, psutil
from cli.serve import allocator

async def main():
    allocator._TRIM_SECONDS = allocator._BUSY_CPU_SECONDS = 0
    allocator.tune_allocator()
    kept = [b"x" * size for size in [100_000, 1000] * 400][1::2]  # Each keeps the heap from shrinking past it.
    before = psutil.Process().memory_info().rss
    trimming = asyncio.create_task(allocator.trim_heap())
    for _ in range(3):
        await asyncio.sleep(0)
    print(before - psutil.Process().memory_info().rss)

asyncio.run(main())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's heap is trimmed")
def test_memory_that_is_freed_between_live_blocks_goes_back_to_the_system():
    assert int(subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=ROOT)) > 30_000_000
