"""Putting off Ctrl-C and SIGTERM until the run can be saved."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Windows has no SIGTERM that a program can catch. There, Ctrl-Break asks a program to end.
_STOPS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGBREAK")]


@contextmanager
def handling_stops(handler: Callable[[int], None]) -> Iterator[None]:
    """Only the main thread gets signals. A second Ctrl-C acts at once, but schedulers repeat SIGTERM."""
    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.getsignal(number) or signal.SIG_DFL for number in _STOPS if is_main}

    def handle(number: int, _: object) -> None:
        if number == signal.SIGINT:
            signal.signal(number, before[signal.SIGINT])
        handler(number)

    for number in before:
        signal.signal(number, handle)
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


def stop(number: int) -> BaseException:
    """What ends a program as that signal asked."""
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
