"""A model's points are marked in the file itself, whatever its format."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

import lmk
from lmk.annotations.formats.records import Details
from lmk.annotations.model_labels import is_model_labelled, write_model_labels
from lmk.cli.main import main
from tests.support.samples import ROOT, custom_set

OUTPUTS = ["out.csv", "out.json", "out.tps", "out.xml", "data.yaml", "out"]


@pytest.fixture
def labels(tmp_path):
    for shade, name in enumerate("ab"):
        Image.new("L", (50, 40), shade).save(tmp_path / f"{name}.png")
    return lmk.Annotations([tmp_path / "a.png", tmp_path / "b.png"], [[[1, 2], [30, 20]], [[3, 4], [20, 30]]])


def marks(path):
    return is_model_labelled(lmk.read_annotations(path)).tolist()


@pytest.mark.parametrize("name", OUTPUTS)
def test_predictions_stay_a_models_when_copied_and_renamed(tmp_path, name):
    (tmp_path / "here").mkdir()
    photo = shutil.copy(ROOT / "docs/pictures/portrait.jpg", tmp_path / "here")
    assert main(["predict", photo, "--model", "face68-fast", "--output", str(tmp_path / "here" / name)]) == 0
    copy = shutil.copytree(tmp_path / "here", tmp_path / "there") / name
    assert marks(copy.rename(copy.with_stem("by hand"))) == [True]


def test_the_mark_passes_through_every_format(labels, tmp_path):
    labels.details[1] = Details(model_placed=True)
    for step, name in enumerate(OUTPUTS):
        lmk.write_annotations(labels, path := tmp_path / str(step) / name)
        assert marks(path) == [False, True]
        labels = lmk.read_annotations(path)


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_teachers_labels_stay_a_models_in_any_format(labels, tmp_path, name):
    write_model_labels(labels, tmp_path / "taught.json", {"teacher": "face68", "terms": ""})
    lmk.write_annotations(lmk.read_annotations(tmp_path / "taught.json"), tmp_path / "new" / name)
    assert marks(tmp_path / "new" / name) == [True, True]


def test_plain_readers_get_the_same_numbers(labels, tmp_path):
    for folder, placed in ("person", False), ("model", True):
        labels.details = [Details(model_placed=placed)] * 2
        lmk.write_annotations(labels, tmp_path / folder / "data.yaml")
        lmk.write_annotations(labels, tmp_path / folder / "pts")

    def numbers(folder):
        pts, line = folder / "pts/a.pts", (folder / "labels/train/a.txt").read_text().split()
        by_lines = np.loadtxt(pts, comments=("version:", "n_points:", "{", "}")).tolist()
        return by_lines, pts.read_text().split()[2:], int(line[0]), np.array(line, np.float32).tolist()

    assert numbers(tmp_path / "model") == numbers(tmp_path / "person")
    assert marks(tmp_path / "model/labels/train") == [True, True]  # a label file needs no data.yaml to tell


def test_predictions_with_no_mark_are_known_by_their_expected_errors(labels, tmp_path):
    (tmp_path / "old.csv").write_text("image,score,n_x,n_y,n_error\na.png,0.9,30,20,1.5\n")
    (tmp_path / "checked.csv").write_text("image,score,n_x,n_y,n_error,placed_by\na.png,0.9,30,20,1.5,person\n")
    entry = {"image_id": 1, "keypoints": [3, 4, 2], "expected_errors": [1.5]}
    (tmp_path / "old.json").write_text(
        json.dumps({"images": [{"id": 1, "file_name": "a.png"}], "annotations": [entry]})
    )
    (tmp_path / "dlc.csv").write_text("scorer,s,s,s\nbodyparts,n,n,n\ncoords,x,y,likelihood\na.png,30,20,0.9\n")
    assert [marks(tmp_path / name)[0] for name in ("old.csv", "old.json", "dlc.csv", "checked.csv")] == [1, 1, 1, 0]


def test_no_test_set_holds_a_models_points(labels, tmp_path):
    labels.details[0] = Details(model_placed=True)
    lmk.write_annotations(labels, path := tmp_path / "labels.xml")
    with pytest.warns(match="left out 1 image whose points a model placed"):
        assert custom_set(test=str(path)).test_splits()["test"].images == labels.images[1:]
