"""A job on video that was stopped goes on where it was."""

import csv
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from lmk.cli.main import main
from lmk.io import video
from tests.support.samples import ROOT
from tests.support.video_files import write_video

FACE = np.asarray(Image.open(ROOT / "docs/pictures/portrait.jpg").convert("RGB").resize((96, 96)))
STAYS = (0, 40), (10, 200), (175, 200)  # of three faces, in frames
JOB = ["predict", "clip.mp4", "--model", "face68-fast", "--output", "o.csv"]
KILLED = """
import os, sys
from lmk.cli.main import main
from lmk.workflows.predict import journal
journal._EVERY, add = 0, journal.Journal.add
journal.Journal.add = lambda *given: os._exit(9) if given[2].number == 20 else add(*given)
main(sys.argv[1:])
"""


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    frames = [np.hstack([FACE * (first <= number < end) for first, end in STAYS]) for number in range(200)]
    path = tmp_path_factory.mktemp("video") / "clip.mp4"
    write_video(path, frames, "libx264", lambda stream: setattr(stream.codec_context, "gop_size", 20))
    return path


@pytest.fixture
def run(clip, tmp_path, monkeypatch, request):
    """Gives the exit status, and the numbers of the frames that were read."""
    monkeypatch.chdir(tmp_path)
    Path("clip.mp4").write_bytes(clip.read_bytes())
    before, read_frames = signal.signal(signal.SIGINT, signal.default_int_handler), video.read_frames
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def run(*options, stop_at=None):
        def watched(*arguments):
            for frame in read_frames(*arguments):
                read.append(round(frame.time * 25))
                if read[-1] == stop_at:
                    signal.raise_signal(signal.SIGINT)
                yield frame

        read = []
        monkeypatch.setattr(video, "read_frames", watched)
        return main([*JOB, *options]), read

    return run


@pytest.mark.parametrize(("options", "first_read"), [([], 164), (["--draw", "d"], 0)])
def test_it_ends_as_if_it_had_not_been_stopped(run, capsys, options, first_read):
    run()
    whole = Path("o.csv").read_text()
    assert len({row["id"] for row in csv.DictReader(whole.splitlines())}) >= 3
    assert run(*options, stop_at=164)[0] == 130 and "Run the same command again" in capsys.readouterr().err
    assert run(*options) == (0, list(range(first_read, 200))) and "after the 165 frames" in capsys.readouterr().err
    assert Path("o.csv").read_text() == whole
    assert not Path("o.csv.resume").exists() and (not options or video.count_frames(Path("d/clip.mp4")) == 200)


def test_other_options_or_another_video_start_anew(run):
    run(stop_at=80)
    assert run("--smoothing", "0", stop_at=80)[1][0] == 0
    Path("clip.mp4").write_bytes(Path("clip.mp4").read_bytes() + bytes(8))
    assert run(stop_at=80)[1][0] == 0


def test_a_killed_job_goes_on_and_leaves_nothing_behind(run, capsys):
    assert subprocess.run([sys.executable, "-c", KILLED, *JOB]).returncode == 9
    assert run()[0] == 0 and "after the 20 frames" in capsys.readouterr().err
    assert sorted(path.name for path in Path().iterdir()) == ["clip.mp4", "o.csv"]


def test_a_users_file_of_the_journals_name_is_kept(run, capsys):
    Path("o.csv.resume").write_text("my own " * 99)
    assert run()[0] == 0 and "cannot keep the progress" in capsys.readouterr().err
    assert Path("o.csv.resume").read_text() == "my own " * 99


def test_a_log_file_gets_a_line_now_and_then(run, monkeypatch, capsys):
    monkeypatch.setattr("lmk.report.progress_bar.monotonic", iter(range(9999)).__next__)
    run()
    lines = [line for line in capsys.readouterr().err.splitlines() if line.startswith("frames: ")]
    assert len(lines) == 6 and lines[0] == "frames: 31 of 200, about 0:02:49 left"
