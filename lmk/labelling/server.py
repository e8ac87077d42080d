"""The server for one project, on the loopback address."""

import logging
import os
import re
import secrets
import socket
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import filelock
from waitress.server import create_server

from lmk.errors import LmkError
from lmk.labelling.guard import HOST, guarded
from lmk.labelling.project import LabelProject
from lmk.labelling.routes import make_application
from lmk.labelling.supervisor import WorkerSupervisor

_ADDRESS_FILE, _LOCK_FILE = ".address", ".lock"
_ADDRESS = re.compile(r"http://127\.0\.0\.1:([0-9]{1,5})/([\w-]{22})/", re.ASCII)
_THREADS = 12  # a browser makes six requests at a time
_LARGEST_REQUEST = 32 << 20


@contextmanager
def sole_use(work: Path) -> Iterator[None]:
    """The system gives the lock back if the process is killed."""
    try:
        lock = filelock.FileLock(work / _LOCK_FILE).acquire(blocking=False)
    except filelock.Timeout as error:
        address = _last_address(work)
        cure = f"open {address[0]}, or stop that one" if address else "use that one, or stop it"
        raise LmkError(f"{work}: another lmk label is using it; {cure}") from error
    with lock:
        yield


class LabelServer:
    """It keeps its last address if it can, so that a tab that stayed open carries on, and saves what it still holds.

    Args:
        port: 0 takes any that is free.
        overrides: for the background training, as ``lmk.train`` takes them.
    """

    def __init__(self, project: LabelProject, port: int | None = None, overrides: Sequence[str] = ()) -> None:
        work = project.store.work
        last = _last_address(work)
        token = last[2] if last else secrets.token_urlsafe(16)
        listener = _listen(port, int(last[1]) if last else 0)
        self.address = f"http://{HOST}:{listener.getsockname()[1]}/{token}/"
        (work / _ADDRESS_FILE).unlink(missing_ok=True)
        with open(work / _ADDRESS_FILE, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(f"{self.address} {_identity(work)}".encode())

        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a burst of tiles is no news
        self._supervisor = WorkerSupervisor(project.store, overrides)
        application = guarded(make_application(project, self._supervisor), token)
        self._server = create_server(
            application, sockets=[listener], threads=_THREADS, max_request_body_size=_LARGEST_REQUEST
        )

    def run(self) -> None:
        """Until Ctrl-C."""
        with closing(self._supervisor):
            self._supervisor.status()
            self._server.run()


def _last_address(work: Path) -> re.Match[str] | None:
    """None in a copy of the folder, or else a tab that is open on the original would save into the copy."""
    with suppress(OSError):
        address, _, identity = (work / _ADDRESS_FILE).read_text("ascii", "replace").partition(" ")
        return _ADDRESS.fullmatch(address) if identity == _identity(work) else None
    return None


def _identity(work: Path) -> str:
    """It outlasts a move within the disk. Some network drives number no files."""
    status = work.stat()
    return f"{status.st_dev}:{status.st_ino or ascii(work.resolve())}"


def _listen(port: int | None, last: int) -> socket.socket:
    if port is None:
        with suppress(OSError, OverflowError):
            return socket.create_server((HOST, last))
    try:
        return socket.create_server((HOST, port or 0))
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise LmkError(f"--port {port}: cannot listen there ({cause}); choose another, or leave it out") from error
