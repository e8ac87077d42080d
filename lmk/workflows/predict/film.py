"""A video's drawn copy."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from lmk.io import video
from lmk.workflows.predict.predictor import Predictor
from lmk_runtime.results import Tracked


class Film:
    """If it cannot be written, it keeps the ``fault``, and the tracking goes on without it."""

    def __init__(self, predictor: Predictor, path: Path) -> None:
        from lmk.report.drawing import TrackDrawer

        self.fault: Exception | None = None
        self._drawer, self._path, self._open = TrackDrawer(predictor.scheme, predictor.searches), path, ExitStack()
        self._write: Callable[[video.Frame, list[video.Overlay]], None] | None = None

    def add(self, frame: video.Frame, found: Tracked) -> None:
        if self.fault:
            return
        try:
            with self._open as stack:  # an error passes through the writer, which removes its draft
                self._write = self._write or stack.enter_context(video.frame_writer(self._path))
                self._write(frame, self._drawer.overlays(found, (frame.picture.width, frame.picture.height)))
                self._open = stack.pop_all()
        except Exception as error:
            self.fault = error

    def finish(self) -> None:
        try:
            self._open.close()
        except Exception as error:
            self.fault = error
