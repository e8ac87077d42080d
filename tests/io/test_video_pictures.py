import numpy as np
import pytest
from PIL import Image

from lmk.io.video import Overlay, count_frames, frame_writer, read_frames
from tests.support.image_files import quadrants
from tests.support.video_files import encode, interlace


def difference(one, other):
    return np.abs(np.asarray(one, float) - other).mean()


@pytest.mark.parametrize("first", ["tff", "bff"])
@pytest.mark.parametrize(
    ("suffix", "codec"), [("m2ts", "libx264"), ("mpg", "mpeg2video"), ("mkv", "ffv1"), ("mkv", "libvpx-vp9")]
)
def test_an_interlaced_frame_shows_its_first_field(tmp_path, suffix, codec, first):
    fields = [np.zeros((64, 128, 3), np.uint8) for _ in range(10)]
    for number, field in enumerate(fields):
        field[:, 10 * number : 10 * number + 10] = 255
    interlace(path := tmp_path / f"clip.{suffix}", fields, codec, first)
    frames = list(read_frames(path))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(5) / 25) and count_frames(path) == 5
    assert max(difference(frame.pixels, field) for frame, field in zip(frames, fields[::2], strict=True)) < 3


@pytest.mark.parametrize(("suffix", "codec"), [("h264", "libx264"), ("m2v", "mpeg2video")])
def test_every_frame_is_fitted_into_the_first_ones_size(tmp_path, suffix, codec):
    whole, path, content = quadrants(), tmp_path / f"clip.{suffix}", b""
    for pixels in whole, whole[::2, ::2], whole.repeat(2, 0).repeat(2, 1), whole[:, ::2]:
        encode(path, [pixels] * 3, codec)
        content += path.read_bytes()
    path.write_bytes(content)
    frames = [frame.pixels for frame in read_frames(path)]
    assert len(frames) >= 9 and max(difference(pixels, whole) for pixels in frames[:-3]) < 8
    assert difference(frames[-1], np.pad(whole[:, ::2], ((0, 0), (24, 24), (0, 0)))) < 8


@pytest.mark.parametrize("layout", ["yuv420p", "yuv444p", "yuv422p10le", "gray", "gray16le", "gbrp10le", "bgr0"])
def test_grey_follows_the_picture_in_every_layout(tmp_path, layout):
    ramp = np.tile(np.arange(0, 250, 5, dtype=np.uint8)[:, None], (20, 1, 3))
    encode(path := tmp_path / "clip.mkv", [ramp], "ffv1", layout=layout)
    (frame,) = read_frames(path)
    assert (frame.grey.shape, frame.grey.dtype) == ((20, 50, 1), np.uint8) and difference(frame.pixels, ramp) < 2
    assert min(difference(frame.grey, ramp), difference(frame.grey, 16 + ramp * (219 / 255))) < 1


def test_a_copy_has_each_frame_at_its_time(tmp_path):
    encode(
        path := tmp_path / "clip.mov",
        [np.full((9, 7, 3), 8 * step, np.uint8) for step in range(30)],
        "png",
        layout="rgb24",
    )
    with frame_writer(tmp_path / "copy.mp4") as write:
        for frame in read_frames(path):
            write(frame, [])
    for step, frame in enumerate(read_frames(tmp_path / "copy.mp4")):
        assert frame.time == step / 25 and difference(frame.pixels, np.full((10, 8, 3), 8 * step)) < 3
    assert step == 29


def test_a_transparent_video_lies_on_white(tmp_path):
    alpha = np.tile(np.repeat(np.uint8([0, 255]), 48), (64, 1))
    encode(path := tmp_path / "clip.mov", [np.dstack([quadrants(), alpha])], "png", layout="rgba")
    (frame,) = read_frames(path)
    assert frame.pixels[:, :48].min() == 255 and np.array_equal(frame.pixels[:, 48:], quadrants()[:, 48:])


@pytest.mark.parametrize(
    ("codec", "layout"), [("libx264", "yuv420p"), ("mjpeg", "yuvj422p"), ("png", "rgb24"), ("png", "gray16be")]
)
def test_a_drawn_copy_keeps_the_colours_and_leaves_the_frames_alone(tmp_path, codec, layout):
    encode(path := tmp_path / "clip.mov", [quadrants()] * 2, codec, layout=layout)
    frames, layer = list(read_frames(path)), Image.new("RGBA", (30, 20), (255, 225, 40, 170))
    expected = Image.fromarray(before := frames[0].pixels)
    expected.paste(layer, (10, 30), layer)
    with frame_writer(tmp_path / "drawn.mp4") as write:
        for frame in frames:
            write(frame, [Overlay(np.asarray(layer), 10, 30)])
    assert np.array_equal(frames[0].pixels, before)
    assert max(difference(frame.pixels, np.asarray(expected)) for frame in read_frames(tmp_path / "drawn.mp4")) < 5
