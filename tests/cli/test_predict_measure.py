import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest
from matplotlib import cbook
from PIL import Image

import lmk
import lmk_runtime
from lmk.cli.main import main
from lmk.locate.whole_image import WholeImage
from lmk.workflows.predict.face_measures import is_face
from tests.support.samples import ROOT

NAMES = "yaw", "pitch", "roll", "left_eye_openness", "right_eye_openness"
PREDICT = "predict", "--model", "face68-fast", "--measure"


@pytest.fixture(autouse=True)
def _photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False), "portrait.jpg")
    Image.new("L", (80, 60)).save("wall.png")


def rows_of(file):
    text = Path(file).read_text("utf-8")
    return json.loads(text)["annotations"] if file.endswith(".json") else list(csv.DictReader(text.splitlines()))


@pytest.mark.parametrize("output", ["faces.csv", "faces.json"])
def test_the_measures_are_those_of_the_calls_and_the_file_is_still_labels(output):
    assert main([*PREDICT, "portrait.jpg", "wall.png", "--output", output]) == 0
    (row,), model = rows_of(output), lmk_runtime.load("face68-fast")
    points = model.predict("portrait.jpg")[0].points
    expected = [*lmk_runtime.head_pose(points[0]), *lmk_runtime.eye_openness(points[0])]
    np.testing.assert_allclose([float(row[name]) for name in NAMES], expected, atol=1e-4)
    data = lmk.read_annotations(output)
    assert data.scheme.names == model.scheme.names
    np.testing.assert_allclose(data.points, points, atol=1e-3)


@pytest.mark.parametrize("output", ["faces.csv", "faces.json"])
def test_face478_adds_its_blend_shapes(output):
    assert main([*PREDICT, "portrait.jpg", "wall.png", "--model", "face478", "--output", output]) == 0
    (row,), (found,) = rows_of(output), lmk_runtime.load("face478").predict("portrait.jpg")
    expected = [*lmk_runtime.head_pose(found.points[0]), *lmk_runtime.blendshapes(found.points, found.depths)[0]]
    np.testing.assert_allclose([float(row[name]) for name in NAMES[:3] + lmk.BLENDSHAPES], expected, atol=1e-4)
    np.testing.assert_allclose(lmk.read_annotations(output).points, found.points, atol=1e-3)


def test_faces_are_saved_as_obj_and_named_after_their_photos(capsys):
    photos = [shutil.copy("portrait.jpg", name) for name in ("Zoë #1.jpg", "Zoë #1.jpeg")]
    assert main(["predict", *photos, "wall.png", "--model", "face478", "--output", "faces.obj"]) == 0
    (found,), lines = (
        lmk_runtime.load("face478").predict("portrait.jpg"),
        Path("faces.obj").read_text("utf-8").split("\n"),
    )
    assert [line for line in lines if line.startswith("o ")] == ["o Zoë__1", "o Zoë__1.2"]
    vertices = np.loadtxt([line[2:] for line in lines if line.startswith("v ")])
    np.testing.assert_allclose(vertices[478:] * [1, -1, -1], np.c_[found.points[0], found.depths[0]], atol=1e-3)

    assert main(["predict", "portrait.jpg", "--model", "face68-fast", "--output", "flat.obj"]) == 1
    assert "--model face478" in capsys.readouterr().err and not Path("flat.obj").exists()


def test_a_video_is_measured_without_pytorch():
    portrait = Image.open("portrait.jpg").reduce(2)
    with av.open("clip.mov", "w") as clip:
        stream = clip.add_stream("png", 25, width=256, height=300, pix_fmt="rgb24")
        for frame in *[av.VideoFrame.from_image(portrait.rotate(-5 * step)) for step in range(3)], None:
            clip.mux(stream.encode(frame))
    program = "import sys; from lmk.cli.main import main; sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", program, *PREDICT, "clip.mov", "--output", "clip.csv"], check=True)
    np.testing.assert_allclose(np.diff([float(row["roll"]) for row in rows_of("clip.csv")]), [5, 5], atol=2)


@pytest.mark.parametrize("arguments", [["--output", "faces.tps"], ["--output", "pts"], ["--draw", "drawn"]])
def test_an_output_with_no_place_for_them_is_refused(arguments, capsys):
    assert main([*PREDICT, "portrait.jpg", *arguments]) == 1
    assert "--measure writes into .csv or .json" in capsys.readouterr().err and not Path(arguments[1]).exists()


def test_a_model_of_other_points_gives_their_centroid_size():
    stored = lmk.load(ROOT / "tests/pipeline/stored_models/v1-linear.safetensors", "cpu")
    lmk.Landmarker(stored.method, WholeImage(), stored.scheme, {}, None).save("three.safetensors")
    assert main([*PREDICT, "portrait.jpg", "--model", "three.safetensors", "--output", "three.csv"]) == 0
    (row,), points = rows_of("three.csv"), lmk.read_annotations("three.csv").points[0]
    assert float(row["centroid_size"]) == pytest.approx(float((points - points.mean(0)).norm()), 1e-4)
    assert row["unit"] == "px" and "yaw" not in row and not is_face(lmk.Scheme.numbered(68))
