from fractions import Fraction

import numpy as np
import pytest

from lmk.errors import LmkWarning
from lmk.io.video import count_frames, is_video, read_frames
from tests.support.video_files import encode, remux

RAMP = [np.full((32, 32, 3), 4 * number, np.uint8) for number in range(40)]
B_FRAMES = {"x264-params": "bframes=3:b-adapt=0:scenecut=0:keyint=20"}
CODECS = {
    "libx264": B_FRAMES,
    "libx265": {"x265-params": "log-level=none"},
    "mpeg4": {"bf": "2"},
    "mpeg2video": {"bf": "2"},
}

pytestmark = pytest.mark.filterwarnings("error")


def times(path, start=0):
    return [frame.time for frame in read_frames(path, start)]


@pytest.mark.parametrize(
    ("suffix", "codec", "rate"),
    [
        ("h264", "libx264", 90),
        ("264", "libx264", Fraction(30000, 1001)),
        ("hevc", "libx265", 120),
        ("m2v", "mpeg2video", 60),
        ("avi", "libx264", 30),
        ("avi", "mpeg4", 30),
        ("asf", "libx264", 50),
        ("mpg", "mpeg2video", 50),
        ("mp4", "libx264", 1000),
    ],
)
def test_reordered_frames_are_evenly_spaced_at_the_stated_rate(tmp_path, suffix, codec, rate):
    encode(path := tmp_path / f"clip.{suffix}", RAMP, codec, rate, **CODECS[codec])
    assert is_video(path) and count_frames(path) == 40
    assert times(path) == pytest.approx([number / rate for number in range(40)])


@pytest.mark.parametrize("suffix", ["avi", "mp4", "mkv"])
def test_dropped_frames_leave_their_gap(tmp_path, suffix):
    kept = [*range(15), *range(25, 50)]
    encode(path := tmp_path / f"clip.{suffix}", RAMP, "libx264", times=kept, **B_FRAMES)
    found = np.array(times(path)) * 25
    assert (
        found[:15] == pytest.approx(kept[:15]) and found[17:] == pytest.approx(kept[17:]) and count_frames(path) == 40
    )


def test_a_copy_of_an_avi_keeps_its_times(tmp_path):
    encode(tmp_path / "clip.avi", RAMP, "libx264", **B_FRAMES)
    remux(tmp_path / "clip.avi", tmp_path / "copy.mp4")
    assert times(tmp_path / "copy.mp4") == pytest.approx(np.arange(40) / 25)


def test_time_goes_on_where_recordings_were_joined(tmp_path):
    encode(path := tmp_path / "clip.ts", RAMP, "libx264", **B_FRAMES)
    path.write_bytes(path.read_bytes() * 2)
    with pytest.warns(LmkWarning, match="damaged"):
        assert times(path) == pytest.approx(np.arange(80) / 25)


def test_a_stream_that_states_no_rate_says_so(tmp_path):
    encode(
        path := tmp_path / "clip.hevc", RAMP[:3], "libx265", 90, **{"x265-params": "log-level=none:vui-timing-info=0"}
    )
    with pytest.warns(LmkWarning, match="states no frame rate"):
        assert times(path) == [0, 0.04, 0.08]


def test_a_trimmed_mp4_counts_only_what_it_shows(tmp_path):
    encode(tmp_path / "whole.mp4", RAMP, "libx264", **B_FRAMES)
    remux(tmp_path / "whole.mp4", path := tmp_path / "trimmed.mp4", shift=-18 / 25)
    frames = list(read_frames(path))
    assert count_frames(path) == frames[0].total == len(frames) == 22 and frames[0].pixels.mean() == pytest.approx(
        72, abs=2
    )
    assert [frame.time for frame in frames] == pytest.approx(np.arange(22) / 25)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "ts"])
def test_starting_late_gives_the_same_frames(tmp_path, suffix):
    encode(path := tmp_path / f"clip.{suffix}", RAMP * 4, "libx264", **B_FRAMES)
    whole = list(read_frames(path))[130:]
    late = list(read_frames(path, whole[0].time))
    assert [frame.time for frame in late] == [frame.time for frame in whole]
    assert np.array_equal([frame.pixels for frame in late], [frame.pixels for frame in whole])
