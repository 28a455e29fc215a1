"""Runs the user's command. The proxy outlasts it, so that an interrupted Helm or Terraform can still tidy up."""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Self

from cli.plugin.render.terminal import warn
from shared.api.names import quote

_FROM_KEYBOARD = ("SIGINT", "SIGQUIT", "SIGBREAK")
_ENDING = [each for each in signal.Signals if each.name in (*_FROM_KEYBOARD, "SIGTERM", "SIGHUP")]


class Signals:
    """Queues the signals that would end the process. Windows has no `add_signal_handler`."""

    def __enter__(self) -> Self:
        loop, self._arrived = asyncio.get_running_loop(), asyncio.Queue[signal.Signals]()

        def note(number: int, _frame: object) -> None:
            loop.call_soon_threadsafe(self._arrived.put_nowait, signal.Signals(number))

        heard = (each for each in _ENDING if signal.getsignal(each) is not signal.SIG_IGN)
        self._usual = {each: signal.signal(each, note) for each in heard}
        return self

    def __exit__(self, *_: object) -> None:
        for each, handler in self._usual.items():
            signal.signal(each, handler)

    @property
    def pending(self) -> bool:
        return not self._arrived.empty()

    async def next(self) -> signal.Signals:
        return await self._arrived.get()


async def run_command(command: Sequence[str], environment: Mapping[str, str], signals: Signals) -> int:
    """Give the exit status as a shell would. The command gets each signal once: two make Terraform abandon its work."""
    if signals.pending:
        return 128 + await signals.next()
    shares_terminal = _has_terminal()
    try:
        child = _start(command, environment, own_group=not shares_terminal)
    except OSError as error:
        warn(f"Error: cannot run {quote(command[0])}: {error.strerror}")
        return 127 if isinstance(error, FileNotFoundError) else 126

    async def pass_on() -> None:
        while True:
            arrived = await signals.next()
            with suppress(ProcessLookupError):
                if not shares_terminal:
                    os.killpg(child.pid, arrived)
                elif arrived.name not in _FROM_KEYBOARD:
                    child.send_signal(arrived)

    passing = asyncio.create_task(pass_on())
    status = await asyncio.to_thread(child.wait)
    passing.cancel()
    return 128 - status if status < 0 else status


def _start(command: Sequence[str], environment: Mapping[str, str], *, own_group: bool) -> subprocess.Popen[bytes]:
    # Windows finds only an .exe by itself. Open descriptors are passed on for `-f <(...)`; ours are not inheritable.
    program = shutil.which(command[0]) or command[0]
    return subprocess.Popen([program, *command[1:]], env=environment, close_fds=False, start_new_session=own_group)


def _has_terminal() -> bool:
    """A terminal sends the keyboard's signals to the command too."""
    if sys.platform == "win32" or not hasattr(os, "killpg"):
        return True
    try:
        os.close(os.open(os.ctermid(), os.O_RDONLY))
    except OSError:
        return False
    return True
