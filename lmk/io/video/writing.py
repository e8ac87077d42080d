"""Writing a copy of a video with something drawn on it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from lmk.io.drawings import MARK
from lmk.io.files import drafted
from lmk.io.video.frame import Frame, samples

_TICKS = 90_000  # to a second
_OPTIONS = {"preset": "veryfast", "crf": "20"}
_COLOUR_TAGS = "colorspace", "color_range", "color_primaries", "color_trc"
# From RGB to the limited range of Y, U and V, by BT.601. BT.709 would shift a drawing's hues too little to matter.
_TO_YUV = np.array([[65.5, 128.6, 25.0], [-37.8, -74.2, 112.0], [112.0, -93.8, -18.2]], np.float32) / 255
_YUV_BLACK = 16, 128, 128


class Overlay(NamedTuple):
    picture: Image.Image  # RGBA, wholly within the frame
    left: int
    top: int


@contextmanager
def frame_writer(path: Path) -> Iterator[Callable[[Frame, Iterable[Overlay]], None]]:
    """Writes H.264 in MP4, with no sound. An odd width or height gains a pixel, since players need even ones."""
    import av
    from av.video.reformatter import Colorspace, VideoReformatter

    reformatter, stamp = VideoReformatter(), -1

    def write(frame: Frame, overlays: Iterable[Overlay]) -> None:
        nonlocal stamp
        matrix = Colorspace.ITU601 if frame.picture.format.is_rgb or frame.picture.format.has_palette else None
        source = reformatter.reformat(frame.picture, format="yuv420p", dst_colorspace=matrix, dst_color_range="MPEG")
        picture = av.VideoFrame(source.width + source.width % 2, source.height + source.height % 2, "yuv420p")
        planes = [samples(plane) for plane in picture.planes]
        for plane, given in zip(planes, map(samples, source.planes), strict=True):  # the decoder still needs its own
            height, width = given.shape
            plane[:height, :width], plane[:height, width:] = given, given[:, -1:]
            plane[height:] = plane[height - 1]
        for overlay in overlays:
            _blend(planes, overlay)
        if not container.streams.video:
            _add_stream(container, picture, source, frame.rate)
        stamp = max(round(frame.time * _TICKS), stamp + 1)
        picture.pts, picture.time_base = stamp, Fraction(1, _TICKS)
        container.mux(container.streams.video[0].encode(picture))

    # FFmpeg opens the draft itself, since PyAV would hide the cause if writing to a file object failed.
    with drafted(path) as draft, av.open(f"file:{draft.name}", "w", format="mp4") as container:
        container.metadata["comment"] = MARK
        yield write
        for stream in container.streams.video:
            container.mux(stream.encode(None))


def _add_stream(container: Any, picture: Any, source: Any, rate: Fraction) -> None:
    stream = container.add_stream("libx264", rate.limit_denominator(_TICKS), options=_OPTIONS)
    stream.width, stream.height, stream.pix_fmt = picture.width, picture.height, "yuv420p"
    stream.time_base = stream.codec_context.time_base = Fraction(1, _TICKS)
    stream.thread_type = "FRAME"  # PyAV's default, slices, wastes both time and bits
    for tag in _COLOUR_TAGS:
        setattr(stream.codec_context, tag, getattr(source, tag))


def _blend(planes: list[np.ndarray], overlay: Overlay) -> None:
    """Only the pixels that are drawn on are touched, so the frame never goes through RGB."""
    drawn = np.asarray(overlay.picture)
    rows, columns = np.divmod(np.flatnonzero(drawn.view("<u4") >= 1 << 24), drawn.shape[1])
    rgba = drawn[rows, columns].astype(np.float32)
    colours, alpha = _TO_YUV @ rgba[:, :3].T, rgba[:, 3] / 255
    rows, columns = rows + overlay.top, columns + overlay.left
    order = alpha.argsort()  # of the four pixels that share a colour, the most opaque is written last
    for plane, colour, black, shift in zip(planes, colours, _YUV_BLACK, (0, 1, 1), strict=True):
        places = rows[order] >> shift, columns[order] >> shift
        under = plane[places]
        plane[places] = under + (colour[order] + black - under) * alpha[order] + 0.5
