"""The background process, which trains on the accepted images and places points on the others.

It talks to the server only through the store, so the page never waits for it, and it may be killed at any moment.
"""

import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lmk.annotations.store.database import LabelStore
from lmk.errors import LmkError

_PAUSE = 0.25  # seconds, with nothing to do
_NICENESS = 10


def main(work: str, overrides: Sequence[str]) -> None:
    threading.Thread(target=_exit_with_server, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server
    with suppress(AttributeError):  # Windows has none
        os.nice(_NICENESS)
    warnings.simplefilter("ignore")

    from lmk.labelling.learner import BackgroundLearner  # after the watch is set, since torch takes seconds

    learner = BackgroundLearner(LabelStore(Path(work)), overrides)
    while True:
        if not learner.step():
            time.sleep(_PAUSE)


def _exit_with_server() -> None:
    """The system closes the server's end of this pipe however the server ends, and then writing fails.

    Waiting to read would be simpler, but on Windows, importing NumPy hangs while a thread waits on standard input.
    """
    with suppress(OSError):
        while os.write(sys.stdout.fileno(), b"."):
            time.sleep(_PAUSE)
    os._exit(0)


if __name__ == "__main__":
    try:
        main(sys.argv[1], sys.argv[2:])
    except LmkError as error:
        sys.exit(f"error: {error}")
