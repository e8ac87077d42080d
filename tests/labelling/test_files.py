"""Opening annotation files, and exporting."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import lmk
from lmk.annotations.model_labels import is_model_labelled, without_model_placed
from lmk.cli.main import main
from lmk.labelling.exporting import export_labels
from lmk.labelling.importing import import_labels
from lmk.locate.whole_image import WholeImage
from tests.labelling.steps import cells_of, edit, name_landmarks, place, statuses, summaries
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
    assert data.images[0].name == odd and [each["name"] for each in result["leftOut"]] == ["w2.png", "w10.png"]
    assert kind in ("tps", "pts", "dlib") or data.scheme.names == names
    assert kind != "csv" or ",'=1+1_x," in (folder / "my wings.csv").read_text()
    assert len(project.rescan().images) == 3 and not list(folder.glob(".*"))


@pytest.mark.parametrize("kind", ["tps", "csv", "coco", "dlib"])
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
    lmk.Landmarker(model.method, WholeImage(), model.scheme, {}, None).save(project.store.work)
    assert main(["predict", str(folder), "--model", str(project.store.work), "--output", str(folder / "p.tps")]) == 0
    import_labels(project, folder / "p.tps")
    assert {each["status"] for each in summaries(project).values()} == {"model"}


def test_an_export_replaces_only_its_own_unchanged_file(project, folder):
    name_landmarks(project, "a")
    for x in 1, 2:
        place(project, "w1.png", [[x, 5]])
        export_labels(project, "csv", "out")
    (folder / "out.csv").write_text(changed := (folder / "out.csv").read_text().replace("2.0", "7.0"))
    for arguments in ("csv", "out"), ("csv", "../out"), ("csv", ".hidden"), ("exe", "x"):
        with pytest.raises(lmk.LmkError):
            export_labels(project, *arguments)
    assert "7.0" in changed == (folder / "out.csv").read_text()


@pytest.mark.parametrize("kind", ["tps", "csv", "coco", "dlib", "yolo", "pts"])
def test_an_export_writes_or_names_every_image(project, folder, kind):
    Image.new("L", (9, 9)).save(folder / "gone.png")
    project.rescan()
    name_landmarks(project, "a", "b")
    place(project, "gone.png", [[1, 1], [2, 2]])
    place(project, "w1.png", [[3, 4], [50, 30]])
    place(project, "w2.png", [None, None])
    edit(project, "w10.png", {"skip": True})
    (folder / "gone.png").unlink()
    result = export_labels(project, kind, "out")
    keeps_its_place = kind in ("tps", "csv")
    assert [each["name"] for each in result["leftOut"]] == ["gone.png", "w10.png", *["w2.png"] * (not keeps_its_place)]
    assert not keeps_its_place or "w2.png" in (folder / result["path"]).read_text()


def test_tps_to_tps_keeps_every_digit_and_a_specimen_with_a_point_too_few(project, folder):
    specimens = [
        "LM=2\n1234.56789 0.00001\n33.33333 12.34567",
        "LM=1\n5.50000 6.25000",
        "LM=2\n1.00000 2.00000\n3.00000 4.00000",
    ]
    text = "".join(f"{each}\nIMAGE=w{n}.png\nID={n}\n" for each, n in zip(specimens, (10, 1, 2), strict=True))
    (folder / "wings.tps").write_text(text)
    import_labels(project, folder / "wings.tps")
    export_labels(project, "tps", "out")
    assert (folder / "out.tps").read_text() == text and statuses(project)["w1.png"] == "empty"
    place(project, "w1.png", [[1, 39], [2, 38]])
    export_labels(project, "tps", "out")
    assert (folder / "out.tps").read_text() == text.replace(specimens[1], "LM=2\n1.00000 0.00000\n2.00000 1.00000")


def test_pycocotools_takes_an_export(client, project, folder):
    name_landmarks(project, "a", "b", "c")
    place(project, "w1.png", [[3, 18], [55, 22], [30, 20]])
    place(project, "w2.png", [[5, 5], [15, 12], None])
    place(project, "w2.png", [[40, 20], [50, 30], [45, 35]], instance=2)
    edit(project, "w2.png", {"2/box": [35, 15, 55, 38]})
    project.set_common_scale(None, 0.125)
    path = client.post("/key/api/export", json={"format": "coco", "name": "out"}).json["path"]

    truth = COCO(path)
    entries = truth.loadAnns(truth.getAnnIds())
    for entry in entries:
        triples, (x, y, width, height) = np.reshape(entry["keypoints"], (3, 3)), entry["bbox"]
        shown = triples[triples[:, 2] > 0, :2]
        assert (
            (shown >= [x, y]).all()
            and (shown <= [x + width, y + height]).all()
            and entry["num_keypoints"] == len(shown)
        )
    assert entries[0]["bbox"][3] < 20 and entries[2]["bbox"] == [35.5, 15.5, 20, 23]
    assert [each["file_name"] for each in truth.loadImgs([entry["image_id"] for entry in entries])] == [
        "w1.png",
        *["w2.png"] * 2,
    ]
    results = [
        {key: entry[key] for key in ("image_id", "category_id", "keypoints")} | {"score": 1} for entry in entries
    ]
    scoring = COCOeval(truth, truth.loadRes(results), "keypoints")
    scoring.params.kpt_oks_sigmas = np.full(3, 0.05)
    scoring.evaluate(), scoring.accumulate(), scoring.summarize()
    assert scoring.stats[0] == pytest.approx(1) and lmk.read_annotations(path).pixel_size.tolist() == [0.125] * 3
