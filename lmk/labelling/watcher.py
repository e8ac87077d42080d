"""Keeping the store in step with what other programs do to the folder while the page is open."""

import threading
import time
from contextlib import suppress

from lmk.annotations.store.listing import FolderContents
from lmk.errors import LmkError
from lmk.labelling.importing import read_again
from lmk.labelling.project import LabelProject
from lmk.labelling.source import is_outdated

_PAUSE = 2  # seconds between looks, at least
_SHARE = 0.03  # of the time that looking may take, in a large folder


class FolderWatcher:
    def __init__(self, project: LabelProject) -> None:
        self._project, self._due = project, time.monotonic() + _PAUSE
        self.files = threading.RLock()  # is held while a file of labels is read or written

    def look(self) -> FolderContents:
        """Follow the pictures, and take in what was corrected in the opened file."""
        with self.files:
            started, contents = time.monotonic(), self._project.rescan()
            self._due = time.monotonic() + max(_PAUSE, (time.monotonic() - started) / _SHARE)
            if (source := self._project.store.get("source")) and is_outdated(self._project, source, contents):
                read_again(self._project, source, contents)
        return contents

    def look_if_due(self) -> None:
        """In a thread, so that no request waits for it."""
        if time.monotonic() > self._due:
            self._due = time.monotonic() + _PAUSE / _SHARE
            threading.Thread(target=self._look_quietly, daemon=True).start()

    def _look_quietly(self) -> None:
        with suppress(LmkError):  # the page's own requests report a store that cannot be used
            self.look()
