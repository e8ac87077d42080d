"""Writing a copy of a video with something drawn on it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lmk.io.drawings import MARK
from lmk.io.files import drafted
from lmk.io.video.frame import Frame, samples

_TICKS = 90_000  # to a second
_OPTIONS = {"preset": "veryfast", "crf": "20"}
_COLOUR_TAGS = "colorspace", "color_range", "color_primaries", "color_trc"
# From RGB to the limited range of Y, U and V, by BT.601. BT.709 would shift a drawing's hues too little to matter.
_TO_YUV = np.array([[65.5, 128.6, 25.0], [-37.8, -74.2, 112.0], [112.0, -93.8, -18.2]], np.float32) / 255
_YUV_BLACK = np.array([[16], [128], [128]], np.float32)


class Overlay(NamedTuple):
    pixels: np.ndarray  # (h, w, 4) uint8 RGBA, wholly within the frame
    left: int
    top: int


@contextmanager
def frame_writer(path: Path) -> Iterator[Callable[[Frame, Iterable[Overlay]], None]]:
    """Writes H.264 in MP4, with no sound. An odd width or height gains a pixel, since players need even ones."""
    import av
    from av.video.reformatter import Colorspace, VideoReformatter

    reformatter, stamp = VideoReformatter(), -1
    picture: Any = None  # it serves every frame, since fresh memory costs more than the drawing

    def write(frame: Frame, overlays: Iterable[Overlay]) -> None:
        nonlocal picture, stamp
        matrix = Colorspace.ITU601 if frame.picture.format.is_rgb or frame.picture.format.has_palette else None
        source = reformatter.reformat(frame.picture, format="yuv420p", dst_colorspace=matrix, dst_color_range="MPEG")
        if picture is None:
            picture = av.VideoFrame(source.width + source.width % 2, source.height + source.height % 2, "yuv420p")
            _add_stream(container, picture, source, frame.rate)
        picture.make_writable()
        # A copy, since the decoder still needs the frame.
        for plane, given in zip(map(samples, picture.planes), map(samples, source.planes), strict=True):
            height, width = given.shape
            plane[:height, :width], plane[:height, width:] = given, given[:, -1:]
            plane[height:] = plane[height - 1]
        for overlay in overlays:
            _blend(picture.planes, overlay)
        stamp = max(round(frame.time * _TICKS), stamp + 1)
        picture.pts, picture.time_base = stamp, Fraction(1, _TICKS)
        container.mux(container.streams.video[0].encode(picture))

    # FFmpeg opens the draft itself, since PyAV would hide the cause if writing to a file object failed.
    with drafted(path) as draft, av.open(f"file:{draft}", "w", format="mp4") as container:
        container.metadata["comment"] = MARK
        yield write
        for stream in container.streams.video:
            container.mux(stream.encode(None))


def _add_stream(container: Any, picture: Any, source: Any, rate: Fraction) -> None:
    stream = container.add_stream("libx264", rate.limit_denominator(_TICKS), options=_OPTIONS)
    encoder = stream.codec_context
    encoder.width, encoder.height, encoder.pix_fmt = picture.width, picture.height, "yuv420p"
    stream.time_base = encoder.time_base = Fraction(1, _TICKS)
    encoder.thread_type = "FRAME"  # PyAV's default, slices, wastes both time and bits
    for tag in _COLOUR_TAGS:
        setattr(encoder, tag, getattr(source, tag))


def _blend(planes: Iterable[Any], overlay: Overlay) -> None:
    """Only the pixels that are drawn on are touched, so the frame never goes through RGB."""
    drawn = overlay.pixels.view("<u4").ravel()
    places = np.flatnonzero(drawn >= 1 << 24)
    # Of the four pixels that share a colour, the most opaque is written last.
    places = places[(drawn[places] >> 24).astype(np.uint8).argsort(kind="stable")].astype(np.int32)
    rgba = drawn[places].view(np.uint8).reshape(-1, 4).T.astype(np.float32, order="C")
    rows, columns = np.divmod(places, overlay.pixels.shape[1])
    rows, columns, alpha = rows + overlay.top, columns + overlay.left, rgba[3] / 255
    for plane, colour, shift in zip(planes, _TO_YUV @ rgba[:3] + _YUV_BLACK, (0, 1, 1), strict=True):
        values, at = np.frombuffer(plane, np.uint8), (rows >> shift) * plane.line_size + (columns >> shift)
        under = values.take(at)
        values[at] = under + (colour - under) * alpha + 0.5
