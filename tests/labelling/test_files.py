"""Opening annotation files, and exporting."""

import json

import pytest
import torch

import lmk
from lmk.annotations.model_labels import is_model_labelled, without_model_placed
from lmk.cli.main import main
from lmk.labelling.exporting import export_labels
from lmk.labelling.importing import import_labels
from lmk.labelling.source import options_to_open
from tests.labelling.steps import cells_of, edit, name_landmarks, place, summaries
from tests.support.samples import ROOT

TPS = """LM=2
10 30
-1 -1
CURVES=1
POINTS=1
5 6
IMAGE=w2.png
ID=second
SCALE=0.5
COMMENT=torn
LM=0
IMAGE=w1.png
ID=first
SCALE=0.25
LM=2
1 2
3 4
IMAGE=gone.png
"""


def test_a_tps_file_keeps_its_order_and_fields_and_is_never_written(project, folder):
    (folder / "wings.tps").write_text(TPS)
    assert import_labels(project, folder / "wings.tps") == ["left out 1 instance: gone.png is not in the folder"]
    assert cells_of(project, "w2.png") == {"1/0": {"xy": [10, 9]}, "1/1": {"xy": None}, "scale": 0.5}
    place(project, "w1.png", [[1, 39], [2, 38]])
    with pytest.raises(lmk.LmkError, match=r"wings\.tps is there already"):
        export_labels(project, "tps", "wings.tps")
    assert any("gone.png" in note for note in export_labels(project, "tps", "new")["notes"])
    expected = TPS.replace("LM=0", "LM=2\n1 0\n2 1").rpartition("LM=2")[0]
    assert (folder / "new.tps").read_text().replace(".00000", "") == expected
    assert (folder / "wings.tps").read_text() == TPS


def test_coco_keeps_its_ids_boxes_crowds_and_other_fields(project, folder):
    fly = {"image_id": 7, "category_id": 3, "iscrowd": 0, "area": 99, "num_keypoints": 2}
    document = {
        "info": {"year": 2020},
        "licenses": [],
        "images": [{"id": 7, "file_name": "w1.png", "height": 40, "width": 60, "camera": "A"}],
        "annotations": [
            fly | {"id": 20, "bbox": [1, 1, 20, 20], "keypoints": [5, 5, 2, 9, 9, 1], "segmentation": [[1, 2]]},
            fly | {"id": 21, "bbox": [30, 5, 20, 20], "keypoints": [35, 9, 2, 39, 9, 2]},
            fly | {"id": 22, "bbox": [0, 0, 9, 9], "iscrowd": 1},
        ],
        "categories": [{"id": 3, "name": "fly", "keypoints": ["head", "tail"], "skeleton": [[1, 2]]}],
    }
    document["images"].append({"id": 8, "file_name": "w10.png", "height": 40, "width": 60})
    (folder / "flies.json").write_text(json.dumps(document))
    assert import_labels(project, folder / "flies.json") == []
    edit(project, "w1.png", {"2/0": {"xy": [36, 10]}})
    place(project, "w2.png", [[10, 10], [20, 20]])
    export_labels(project, "coco", "out")

    written = json.loads((folder / "out.json").read_text())
    image, added = written["images"].pop(1), written["annotations"].pop(2)
    document["annotations"][1]["keypoints"][:2] = 36, 10
    assert written == document
    assert image["file_name"] == "w2.png" and image["id"] == added["image_id"] not in (7, 8)
    assert added["id"] > 22 and added["category_id"] == 3


@pytest.mark.parametrize("kind", ["tps", "csv", "coco", "dlib", "yolo", "pts"])
def test_every_format_reads_back(project, folder, kind):
    names, odd = ("=1+1", '<b>"Flü"</b>, &'), "=it's ü & <co>.png".replace("<co>", "co" if kind == "dlib" else "<co>")
    (folder / "w1.png").rename(folder / odd)
    project.rescan()
    name_landmarks(project, *names)
    place(project, odd, [[3, 4], [50, 30]])
    place(project, "w2.png", [[1, 1], [9, 9]], model=True)
    result = export_labels(project, kind, "my wings")
    data = lmk.read_annotations(result["path"])
    torch.testing.assert_close(data.points, torch.tensor([[[3.0, 4], [50, 30]]]))
    assert data.images[0].name == odd and "left out 2 images with no accepted points" in result["notes"]
    assert kind in ("tps", "pts", "dlib") or data.scheme.names == names
    assert kind != "csv" or ",'=1+1_x," in (folder / "my wings.csv").read_text()
    assert len(project.rescan().images) == 3 and not list(folder.glob(".*"))


@pytest.mark.parametrize("kind", ["tps", "csv", "coco"])
def test_a_models_points_stay_marked_in_an_export(project, folder, tmp_path, kind):
    name_landmarks(project, "a", "b")
    place(project, "w1.png", [[3, 4], [50, 30]])
    place(project, "w2.png", [[1, 1], [9, 9]], model=True)
    result = export_labels(project, kind, "all", with_model=True)
    data = lmk.read_annotations(result["path"])
    assert is_model_labelled(data).tolist() == [False, True] and "1 of them placed by the model" in result["summary"]
    with pytest.warns(match="left out 1 image whose points a model placed"):
        assert without_model_placed(data).images == [folder / "w1.png"]

    reopened = project.open(folder, tmp_path)
    reopened.rescan()
    import_labels(reopened, folder / result["path"])
    assert [each["status"] for each in summaries(reopened).values()] == ["accepted", "model", "empty"]


def test_what_lmk_predict_wrote_must_be_accepted(project, folder):
    model = lmk.load(ROOT / "tests/pipeline/stored_models/v1-linear.safetensors")
    lmk.Landmarker(model.method, None, model.scheme, True, {}, None).save(project.store.work)
    assert main(["predict", str(folder), "--model", str(project.store.work), "--output", str(folder / "p.tps")]) == 0
    import_labels(project, folder / "p.tps")
    assert {each["status"] for each in summaries(project).values()} == {"model"}


def test_an_export_replaces_only_its_own_unchanged_file(project, folder):
    name_landmarks(project, "a")
    for x in 1, 2:
        place(project, "w1.png", [[x, 5]])
        export_labels(project, "csv", "out")
    (folder / "out.csv").write_text(changed := (folder / "out.csv").read_text().replace("2.0", "7.0"))
    for arguments in ("csv", "out"), ("csv", "../out"), ("csv", ".hidden"), ("exe", "x"), ("yolo", "x", True):
        with pytest.raises(lmk.LmkError):
            export_labels(project, *arguments)
    assert "7.0" in changed == (folder / "out.csv").read_text()


def test_a_file_is_opened_again_only_until_the_first_edit(project, folder):
    (table := folder / "labels.csv").write_text("image,a_x,a_y\nw1.png,10,30\n")
    import_labels(project, table)
    assert options_to_open(project, table, y_up=False, predicted=False) is None
    import_labels(project, table, **options_to_open(project, table, y_up=True, predicted=False))
    assert cells_of(project, "w1.png") == {"1/0": {"xy": [10, 9]}}
    place(project, "w2.png", [[1, 1]])
    table.write_text("image,a_x,a_y\nw1.png,11,31\n")
    with pytest.warns(match="has changed since it was opened"):
        assert options_to_open(project, table, y_up=False, predicted=False) is None
    with pytest.raises(lmk.LmkError, match="holds your edits already"):
        import_labels(project, table)
    assert cells_of(project, "w2.png") == {"1/0": {"xy": [1, 1]}}
