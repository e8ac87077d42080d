"""From decoded frames to what a player shows: deinterlaced, with square pixels, upright, and all of one size."""

import struct
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from lmk_runtime.images.arrays import ORIENTATIONS, normalised
from lmk_runtime.images.decoder import require_small

Timed = tuple[Any, float]  # PyAV's VideoFrame, and its time

_FIRST_FIELDS = {2: "tff", 3: "bff", 4: "tff", 5: "bff"}  # by FFmpeg's field order, as its own muxers mean it


def first_field(stream: Any) -> str | None:
    """If the file as a whole says that it is interlaced."""
    return _FIRST_FIELDS.get(stream.codec_context.field_order)


def displayed(frames: Iterable[Timed], stream: Any) -> Iterator[Timed]:
    """One for each. A frame whose size differs from the first one's is fitted into that, between black bars."""
    display = _Display(stream)
    for frame, time in frames:
        yield from display.add(frame, time)
    yield from display.flush()


class _Display:
    """FFmpeg's filters do the work, and most videos need none."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._first_aspect = stream, stream.codec_context.sample_aspect_ratio
        self._size: tuple[int, int] | None = None
        self._kind: tuple[Any, ...] | None = None  # of the frames that the filters were set up for
        # An interlaced frame's fields were taken at different moments. The first is kept, which has the frame's time.
        self._fields = (field := first_field(stream)) and f"parity={field}"
        self._graph: Any = None
        self._times = deque[float]()  # of the frames in the filters

    def add(self, frame: Any, time: float) -> Iterator[Timed]:
        if frame.interlaced_frame:  # a codec that marks its frames knows better than the container
            self._fields = "deint=interlaced"
        kind = frame.width, frame.height, frame.format.name, frame.rotation, self._fields
        if kind != self._kind:
            yield from self.flush()
            filters = self._filters(frame)
            self._kind, self._graph = kind, _graph(frame, filters) if filters else None
        if self._graph:
            self._times.append(time)
            self._graph.push(frame)
            yield from self._filtered()
        else:
            yield _opaque(frame), time

    def flush(self) -> Iterator[Timed]:
        if self._graph:
            self._graph.push(None)
            yield from self._filtered()

    def _filtered(self) -> Iterator[Timed]:
        with suppress(BlockingIOError, EOFError):
            while self._times:
                yield _opaque(self._graph.pull()), self._times.popleft()

    def _filters(self, frame: Any) -> list[str]:
        filters = [f"bwdif=mode=send_frame:{self._fields}"] if self._fields else []
        aspect = self._stream.codec_context.sample_aspect_ratio
        if aspect == self._first_aspect:  # then the container's counts
            aspect = self._stream.sample_aspect_ratio
        width, height = max(round(frame.width * (aspect or 1)), 1), frame.height  # as FFmpeg's own player has it
        require_small(height, width)
        swaps, reverses_x, reverses_y = _display_steps(frame)
        shown = (height, width) if swaps else (width, height)
        self._size = self._size or shown
        zoom = min(self._size[0] / shown[0], self._size[1] / shown[1])
        fitted = tuple(max(round(side * zoom), 1) for side in shown)
        if (scaled := fitted[::-1] if swaps else fitted) != (frame.width, frame.height):
            filters.append("scale={}:{}:flags=bicubic".format(*scaled))
        if swaps:
            filters.append("transpose=" + ("cclock_flip", "clock", "cclock", "clock_flip")[reverses_x + 2 * reverses_y])
        else:
            filters += ["hflip"] * reverses_x + ["vflip", "copy"] * reverses_y  # vflip only makes the strides negative
        if fitted != self._size:  # with less colour, pad would round to even sizes
            filters += ["format=yuv444p|yuva444p", "pad={}:{}:-1:-1".format(*self._size)]
        return filters


def _graph(frame: Any, filters: list[str]) -> Any:
    import av.filter

    graph, size = av.filter.Graph(), f"video_size={frame.width}x{frame.height}:pixel_aspect=1:time_base=1"
    source = f"buffer={size}:pix_fmt={frame.format.name}:colorspace={frame.colorspace}:range={frame.color_range}"
    nodes = [graph.add(*each.split("=", 1)) for each in (source, *filters, "buffersink")]
    graph.link_nodes(*nodes).configure()
    return graph


def _opaque(frame: Any) -> Any:
    """Laid on white, as a transparent image is."""
    if not any(component.is_alpha for component in frame.format.components):
        return frame
    return type(frame).from_ndarray(normalised(frame.to_ndarray(format="rgba")).copy())


def _display_steps(frame: Any) -> tuple[bool, bool, bool]:
    """As in ``ORIENTATIONS``. The display matrix takes (x, y) to (a x + c y, b x + d y), and may also mirror."""
    from av.sidedata.sidedata import Type

    try:
        matrix = frame.side_data[Type.DISPLAYMATRIX]
    except (KeyError, ValueError):  # an older PyAV lists no side data if one kind is new to it, as in phones' HDR
        return ORIENTATIONS[(1, 8, 3, 6)[round(frame.rotation / 90) % 4]]
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    return (True, c < 0, b < 0) if abs(b) + abs(c) > abs(a) + abs(d) else (False, a < 0, d < 0)
