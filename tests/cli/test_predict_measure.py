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
