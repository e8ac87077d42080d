"""Decoding a video file, as far as it can be decoded."""

import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

from lmk.errors import LmkError, require, warn
from lmk.io.video.clock import Clock
from lmk.io.video.display import Timed, displayed, first_field
from lmk.io.video.frame import Frame

SUFFIXES = frozenset({".3g2", ".3gp", ".asf", ".avi", ".dv", ".flv", ".ivf", ".m2t", ".m2ts", ".m4v", ".mkv", ".mov"})
SUFFIXES |= {".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".vob", ".webm", ".wmv", ".y4m"}
SUFFIXES |= {".264", ".265", ".avc", ".h264", ".h265", ".hevc", ".m1v", ".m2v"}  # streams with no container

_TS_PACKETS, _TS_SYNC = (188, 192, 204), b"G"  # a transport stream's packets have one of these sizes
_STATE_THEIR_LENGTH = {"asf", "flv", "matroska"}  # FFmpeg measures or guesses the others'
_INDEXED = {"avi", "matroska", "mov"}  # they can seek, and their time stamps never start anew
_RUN_UP = 32  # frames before the first that is wanted, since those just after a seek may need earlier ones
_SLACK = 1.5  # frames, by which a whole file may fall short of its stated length


def is_video(path: Path) -> bool:
    """By its suffix. A ``.ts`` file may also be TypeScript."""
    if path.suffix.lower() != ".ts" or not os.path.isfile(path) or not os.access(path, os.R_OK):
        return path.suffix.lower() in SUFFIXES
    with path.open("rb") as file:
        return file.read(2 * _TS_PACKETS[0] + 1)[:: _TS_PACKETS[0]] == _TS_SYNC * 3


def read_frames(path: Path, start: float = 0) -> Generator[Frame, None, None]:
    """Every frame that decodes. A file that is damaged or ends early gets a warning, after its last frame.

    Args:
        start: the frames before this time, in seconds, are left out.
    """
    from av.video.reformatter import VideoReformatter

    with _opened(path) as (container, stream):
        reader, reformatter = _Reader(container, stream), VideoReformatter()
        if reader.clock.is_guessed:
            cure = "to set it, run: ffmpeg -framerate RATE -i FILE -c copy FILE.mp4"
            warn(f"{path}: it states no frame rate, so its times assume {reader.clock.rate} a second; {cure}")
        for picture, time in displayed(reader.frames(start), stream):
            if time >= start:
                yield Frame(picture, time, reader.clock.rate, reader.total, reformatter)
        require(reader.count, "holds no frames that can be decoded; replace or remove it")
        if fault := reader.fault():
            warn(f"{path}: {fault}; the {f'{reader.count} ' * (not start)}frames that could be decoded are kept")


def count_frames(path: Path) -> int:
    """As ``read_frames`` gives them, unless some are damaged. A file's own count may include what was trimmed off."""
    with _opened(path) as (container, stream):
        reader = _Reader(container, stream)
        if first_field(stream):  # a packet may then hold only one field
            return sum(1 for _ in reader.frames(0))
        return sum(not packet.is_discard for packet in dropwhile(lambda each: not each.is_keyframe, reader.packets()))


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    """The container and its video stream. Whatever goes wrong is an ``LmkError`` that begins with the file's name."""
    import av

    # Cameras write tags that are not UTF-8. PyAV 19 bears them by itself, and has dropped this option.
    options: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
    try:
        # A file object, since a name with a colon is no protocol.
        with path.open("rb") as file, av.open(file, "r", **options) as container:
            stream = container.streams.best("video")
            require(stream is not None, "holds no video; replace or remove it")
            yield container, stream
    except (av.FFmpegError, OSError) as error:
        cure = "if it was cut off, copy it again, or else remove it"
        raise LmkError(f"{path}: cannot read it as a video ({error.strerror}); {cure}") from error
    except LmkError as error:
        raise LmkError(f"{path}: {error}") from error


class _Reader:
    def __init__(self, container: Any, stream: Any) -> None:
        self._container, self._stream, self._kind = container, stream, container.format.name.split(",")[0]
        stream.codec_context.thread_type = "AUTO"
        self.clock, self.count = Clock(container, stream), 0
        self._stated = self._stated_length()
        self.total = round((self._stated or (container.duration or 0) / 1e6) * self.clock.rate)
        self._reached = 0.0  # seconds, by any stream: the sound may outlast the picture
        self._damaged = False

    def frames(self, start: float) -> Iterator[Timed]:
        """The first one, which sets the time and the size for all, and then from ``start`` or earlier."""
        import av

        if self._kind in _INDEXED and start * self.clock.rate > 3 * _RUN_UP:
            yield from islice(self._decoded(), 1)
            with suppress(av.FFmpegError):
                self._container.seek(self.clock.seek_target(start - _RUN_UP / self.clock.rate), stream=self._stream)
        yield from self._decoded()

    def fault(self) -> str | None:
        if self._stated - self._reached > _SLACK * self.clock.longest_step:
            return f"the file ends early, after {self._reached:.2f} of its {self._stated:.2f} seconds"
        if self._kind == "mpegts" and all(self._container.size % size for size in _TS_PACKETS):
            return "the file ends early, in the middle of a packet"
        return "the file is damaged or ends early" if self._damaged else None

    def packets(self) -> Iterator[Any]:
        import av

        try:
            for packet in self._container.demux():
                stamp = packet.dts if packet.pts is None else packet.pts
                if stamp is not None and packet.stream.type != "data":  # a time code's one packet spans the film
                    self._reached = max(self._reached, float((stamp + (packet.duration or 0)) * packet.time_base))
                if packet.stream_index == self._stream.index and packet.size:
                    self._damaged |= packet.is_corrupt
                    yield packet
        except (av.FFmpegError, OSError):
            self._damaged = True

    def _decoded(self) -> Iterator[Timed]:
        for packet in self.packets():
            self.clock.note(packet)
            yield from self._decode(packet)
        yield from self._decode(None)  # which gives up the frames that the decoder holds back

    def _decode(self, packet: Any) -> Iterator[Timed]:
        import av

        try:
            frames = self._stream.codec_context.decode(packet)
        except av.FFmpegError:  # the next key frame starts afresh
            frames, self._damaged = [], True
        for frame in frames:
            self._damaged |= frame.is_corrupt
            self.count += 1
            yield frame, self.clock.time_of(frame)

    def _stated_length(self) -> float:
        """In seconds, or 0."""
        if self._kind == "avi":  # FFmpeg shortens its duration to fit a cut-off file, but not its count of frames
            return float(self._stream.frames * self._stream.time_base)
        if self._kind in ("mov", "mxf"):
            return float((self._stream.duration or 0) * self._stream.time_base)
        return (self._container.duration or 0) / 1e6 if self._kind in _STATE_THEIR_LENGTH else 0.0
