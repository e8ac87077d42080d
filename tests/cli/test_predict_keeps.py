"""``lmk predict`` loses nothing: no label, no row, and no file without a word."""

import csv
import errno
import json
import os
import signal
from pathlib import Path

import av
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image

import lmk_runtime
from lmk.cli.main import main
from lmk.io import video
from tests.support.image_files import dicom_of
from tests.support.samples import ROOT
from tests.support.video_files import write_video

FACE = np.asarray(Image.open(ROOT / "docs/pictures/portrait.jpg").convert("RGB").resize((176, 176)))
BY_HAND = {"p/a.pts": "version: 1\nn_points: 1\n{\n3 4\n}\n", "p/l.tps": "LM=1\n3 4\nIMAGE=a.jpg\n"}


@pytest.fixture
def predict(tmp_path, monkeypatch, capsys):
    """Gives the exit status, and what was said."""
    monkeypatch.chdir(tmp_path)
    Path("p").mkdir()
    Image.fromarray(FACE).save("p/a.jpg")

    def run(*arguments):
        return main(["predict", "--model", "face68-fast", *arguments]), capsys.readouterr().err

    return run


def rows(name="o.csv"):
    return list(csv.DictReader(Path(name).read_text(encoding="utf-8").splitlines()))


def nose(row):
    x, y = [key for key in row if key.endswith(("_x", "_y"))][60:62]
    return np.array([float(row[x]), float(row[y])])


def names_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*"))


@pytest.mark.parametrize(("output", "kept"), [("p", "p/a.pts"), ("p/a.pts", "p/a.pts"), ("p/l.tps", "p/l.tps")])
def test_hand_labels_are_backed_up_once(predict, output, kept):
    for name, text in BY_HAND.items():
        Path(name).write_text(text)
    status, said = predict("p", "--output", output)
    assert status == 0 and f"{kept}.1.bak" in said and Path(f"{kept}.1.bak").read_text() == BY_HAND[kept]
    before = names_in("p")
    status, said = predict("p", "--output", output, "--model", "face68")
    assert status == 0 and ".bak" not in said and names_in("p") == before


@pytest.mark.parametrize("output", ["p", "p/labels"])
def test_copies_beside_pts_files_do_not_pile_up(predict, output):
    Image.fromarray(np.hstack([FACE, FACE])).save("p/pair.png")
    assert predict("p", "--output", output)[0] == 0
    before = names_in("p")
    assert "3 instances in 2 files" in predict("p", "--output", output)[1] and names_in("p") == before


def test_nothing_that_lmk_wrote_into_a_folder_is_predicted(predict):
    Image.fromarray(np.hstack([FACE, FACE])).save("p/pair.png")
    assert predict("p", "--output", "p/points")[0] == predict("p", "--output", "p/yolo/data.yaml")[0] == 0
    write_video("p/clip.mp4", [FACE], "libx264")
    assert predict("p", "--draw", "p/drawn")[0] == 0
    for name in "lmk-labels/frames/clip.mp4/f.png", "run/pictures/worst.png", "pictures/mine.png":
        Path("p", name).parent.mkdir(parents=True)
        Image.fromarray(FACE).save(Path("p", name))
    Path("p/lmk-labels/labels.sqlite").touch(), Path("p/run/metrics.json").touch()
    Path("p/drawn").rename("p/moved")
    assert "Skipped 8 files that lmk had written" in predict("p", "--output", "o.csv")[1]
    assert {row["image"] for row in rows()} == {"p/a.jpg", "p/clip.mp4", "p/pair.png", "p/pictures/mine.png"}
    assert "in 1 file" in predict("p/lmk-labels/frames")[1] and "in 3 files" in predict("p/moved")[1]


@pytest.mark.parametrize("frames", [2, 150])
def test_a_full_disk_is_named_as_the_cause_of_a_missing_drawing(predict, frames):
    resource = pytest.importorskip("resource")
    write_video("p/clip.mp4", list(np.random.default_rng(0).integers(0, 256, (frames, 128, 128, 3), np.uint8)), "mjpeg")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        status, said = predict("p", "--draw", "d")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1 and said.count(f"cannot write it ({os.strerror(errno.EFBIG)})") == 2 and names_in("d") == []


def test_whatever_is_wrong_with_an_input_it_is_named_and_the_rest_is_kept(predict):
    tifffile.imwrite("p/nan.tif", np.full((9, 9), np.nan, np.float32))
    Path("p/cut.jpg").write_bytes(Path("p/a.jpg").read_bytes()[:2000])
    Path("p/empty.png").touch()
    Path("p/gone.jpg").symlink_to("nowhere")
    Path("p/noise.mkv").write_bytes(bytes(range(256)))
    Path("bad.tps").write_text("LM=2\n1\n")
    Path("bare").mkdir()
    Image.fromarray(FACE).save("p/z.png")
    status, said = predict("absent.jpg", "p", "bad.tps", "bare", "--output", "o.csv")
    assert status == 1 and [row["image"] for row in rows()] == ["p/a.jpg", "p/z.png"]
    for name in "nan.tif", "cut.jpg", "empty.png", "gone.jpg", "noise.mkv", "absent.jpg", "bad.tps", "bare":
        assert said.count(name) == 1
    assert "8 files could not be read" in said


def test_a_drawing_that_cannot_be_written_costs_no_row(predict):
    write_video("p/clip.mp4", [FACE] * 3, "libx264")
    for name in "d/a.jpg", "d/clip.mp4":
        Path(name).mkdir(parents=True)
    status, said = predict("p", "--output", "o.csv", "--draw", "d")
    assert status == 1 and len(rows()) == 4 and "d/a.jpg" in said and "d/clip.mp4" in said


def test_a_folder_gives_every_kind_of_file_and_counts_the_rest(predict):
    picture = Image.fromarray(FACE)
    picture.save("p/b.avif")
    picture.save("p/c.jfif", "JPEG")
    picture.save("p/d.HEIC", "JPEG")
    pillow_heif.from_pillow(picture).save("p/e.heic")
    for name in "p/f0001", "p/g.2.840.1":
        dicom_of(FACE[..., 1], "MONOCHROME2").save_as(name, enforce_file_format=True)
    write_video("p/h.m2ts", [FACE], "libx264")
    for name in "p/x.CR2", "p/y.cr2", "p/notes.txt", "p/.hidden":
        Path(name).write_text("other")
    status, said = predict("p", "--output", "o.csv", "--draw", "d")
    assert status == 0 and "Skipped 3 other files" in said and "2 .cr2, 1 .txt" in said
    assert [row["image"][2] for row in rows()] == list("abcdefgh")
    assert np.ptp([nose(row) for row in rows()], axis=0).max() < 2
    assert names_in("d") == ["a.jpg", "b.png", "c.png", "d.png", "e.png", "f0001.png", "g.2.840.1.png", "h.mp4"]


@pytest.mark.parametrize("name", ["s.tif", "s.gif"])
def test_every_frame_of_a_stack(predict, name):
    first, *rest = (Image.fromarray(np.pad(FACE, ((0, 0), (shift, 80 - shift), (0, 0)))) for shift in (0, 80, 40))
    first.save(f"p/{name}", save_all=True, append_images=rest)
    assert predict("p", "--output", "o.csv", "--draw", "d")[0] == 0
    assert [row["frame"] for row in rows()] == ["", "0", "1", "2"]
    assert [nose(row)[0] - nose(rows()[0])[0] for row in rows()] == pytest.approx([0, 0, 80, 40], abs=2)
    assert names_in("d") == ["a.jpg", "s_frame0.png", "s_frame1.png", "s_frame2.png"]
    predict(f"p/{name}", "--output", "o.json")
    assert [each["frame"] for each in json.loads(Path("o.json").read_bytes())["annotations"]] == [0, 1, 2]
    assert "skipped 2 of its 3 frames" in predict("p", "--output", "o.tps")[1]


def test_one_bad_page_spoils_no_other(predict):
    stack = np.stack([FACE[..., 1].astype(np.float32)] * 3)
    stack[1, 0, 0] = np.inf
    tifffile.imwrite("s.tif", stack, photometric="minisblack")
    status, said = predict("s.tif", "--output", "o.csv")
    assert status == 1 and "s.tif, frame 1" in said and [row["frame"] for row in rows()] == ["0", "2"]


def test_a_cut_off_video_keeps_its_rows_and_its_drawing(predict):
    write_video("clip.mp4", [FACE] * 10, "png")
    Path("clip.mp4").write_bytes(Path("clip.mp4").read_bytes()[: Path("clip.mp4").stat().st_size * 55 // 100])
    status, said = predict("clip.mp4", "--output", "o.csv", "--draw", "d")
    assert status == 0 and "clip.mp4: the file ends early" in said and len(rows()) == 5
    with av.open("d/clip.mp4") as drawn:
        assert len(list(drawn.decode(video=0))) == 5


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_keeps_its_rows_and_the_older_output(predict, monkeypatch, request, number):
    before = signal.signal(number, signal.default_int_handler)  # a shell's background job ignores Ctrl-C
    request.addfinalizer(lambda: signal.signal(number, before))
    write_video("p/clip.mp4", [FACE] * 8, "libx264")
    Image.fromarray(FACE).save("p/z.jpg")
    predict("p", "--output", "o.json")
    whole, read_frames = Path("o.json").read_bytes(), video.read_frames

    def interrupted(path):
        for count, frame in enumerate(read_frames(path), 1):
            if count == 3:
                os.kill(os.getpid(), number)
            yield frame

    monkeypatch.setattr(video, "read_frames", interrupted)
    status, said = predict("p", "--output", "o.json", "--draw", "d")
    assert status == 128 + number and "interrupted after 2 of 3 files" in said
    assert [each.get("frame") for each in json.loads(Path("o.json").read_bytes())["annotations"]] == [None, 0, 1, 2]
    assert Path("o.json.1.bak").read_bytes() == whole
    with av.open("d/clip.mp4") as drawn:
        assert len(list(drawn.decode(video=0))) == 3


def test_a_tps_from_a_folder_names_its_specimens_and_says_that_it_has_no_scale(predict):
    Path("p/sub").mkdir()
    Image.fromarray(FACE).save("p/sub/a.jpg")
    Image.fromarray(np.hstack([FACE, FACE])).save("p/pair.png")
    Image.new("L", (50, 50)).save("p/blank 7.png")
    write_video("p/clip.mp4", [FACE], "libx264")
    _, said = predict("p", "--output", "o.tps")
    ids = [line[3:] for line in Path("o.tps").read_text().splitlines() if line.startswith("ID=")]
    assert ids == ["a.jpg", "blank 7", "pair_1", "pair_2", "sub/a"]
    assert "o.tps has no scale" in said and "skipped p/clip.mp4" in said


def test_an_instance_with_a_hidden_point_is_listed_drawn_and_has_its_visibility(predict, monkeypatch):
    def hiding(*arguments, **options):
        (found,) = whole(*arguments, **options)
        found.points[:, 0] = found.expected_errors[:, 0] = np.nan
        found.visibility[:] = np.arange(68) > 0
        return [found]

    whole = lmk_runtime.Model.predict
    monkeypatch.setattr(lmk_runtime.Model, "predict", hiding)
    Image.fromarray(FACE).save("p/b.png")
    assert "  p/b.png: " in predict("p", "--output", "o.csv", "--draw", "d")[1]
    assert not np.array_equal(Image.open("d/b.png"), FACE)
    assert [rows()[0][f"jaw_{k}_visibility"] for k in (0, 1)] == ["0.0", "1.0"]
    predict("p", "--output", "o.json")
    assert json.loads(Path("o.json").read_bytes())["annotations"][0]["visibility"] == [0] + [1] * 67


def test_the_least_certain_are_sorted_by_the_figure_shown(predict):
    for side in 60, 110, 500:  # the smallest face is the least certain for its size, and the largest in pixels
        Image.fromarray(FACE).resize((side, side)).save(f"p/{side}.png")
    listed = [line.split(": ") for line in predict("p", "--output", "o.csv")[1].splitlines() if line.startswith("  ")]
    errors = {row["image"]: np.mean([float(row[key]) for key in row if key.endswith("_error")]) for row in rows()}
    assert [name.strip() for name, _ in listed] == sorted(errors, key=errors.get, reverse=True)
    assert [float(figure) for _, figure in listed] == pytest.approx(sorted(errors.values(), reverse=True), abs=0.051)


@pytest.mark.parametrize(("flag", "end"), [("--output", ".csv"), ("--output", ""), ("--draw", "")])
def test_a_name_that_is_too_long_takes_one_line(predict, flag, end):
    status, said = predict("p", flag, "x" * 300 + end)
    assert status == 1 and "too long" in said and said.count("\n") == 1 and len(said) < 200


def test_listed_images_with_no_id_get_unique_ones(predict):
    for folder in "males", "females":
        Path(folder).mkdir()
        Image.fromarray(FACE).save(f"{folder}/01.png")
    Path("in.tps").write_text("LM=0\nIMAGE=males/01.png\nLM=0\nIMAGE=females/01.png\n")
    predict("in.tps", "--output", "o.tps")
    assert len({line for line in Path("o.tps").read_text().splitlines() if line.startswith("ID=")}) == 2
