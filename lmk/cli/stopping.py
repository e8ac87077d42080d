"""Letting a long job end in good order on Ctrl-C, or when a scheduler or a closed terminal ends it."""

import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class StopRequest(threading.Event):
    status = 128 + signal.SIGINT  # to exit with, as a shell reports a signal


@contextmanager
def stop_requests() -> Iterator[StopRequest]:
    """The first signal only sets the event, so that no row is torn. Another one interrupts at once."""
    request = StopRequest()

    def handle(number: int, _: object) -> None:
        if request.is_set():
            raise KeyboardInterrupt
        request.status = 128 + number
        request.set()

    with _handled(_SIGNALS, handle):
        yield request


def unwinding_on_signals() -> AbstractContextManager[None]:
    """By default, all but Ctrl-C would end the process at once, and leave its drafts behind."""
    return _handled(set(_SIGNALS) - {signal.SIGINT}, lambda number, _: sys.exit(128 + number))


@contextmanager
def _handled(signals: Iterable[int], handle: Callable[[int, object], None]) -> Iterator[None]:
    ours = signals if threading.current_thread() is threading.main_thread() else []
    # A signal that is ignored, as under nohup, stays so.
    before = {number: handler for number in ours if (handler := signal.getsignal(number)) not in (signal.SIG_IGN, None)}
    for number in before:
        signal.signal(number, handle)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
