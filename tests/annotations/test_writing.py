"""Exports say what was labelled."""

import json
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, SecondaryCaptureImageStorage

import lmk
from lmk.annotations.formats import folders
from lmk.annotations.formats.instances import Header, Instances
from lmk.annotations.formats.records import Details
from lmk.annotations.formats.writers import write_instances
from lmk.cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore::lmk.errors.LmkWarning")

WING = np.array([[20, 40], [100, 31.5], [180.25, 50], [90, 60]])
TPS = """LM=2
1234.56789 1077.12345
-1.00000 -1.00000
CURVES=1
POINTS=1
1999.99999 0.00001
IMAGE=a.png
ID=1
SCALE=0.0120481927710843
LM=2
0.1234567 1500.70001
3.00000 4.00000
IMAGE=b.png
ID=2
"""
SHORT = "LM=1\n1111.11111 222.22222\nIMAGE=c.png\nID=3\nSCALE=0.5\n"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def picture(name, size=(200, 200)):
    Path(name).parent.mkdir(exist_ok=True)
    Image.new("1", size).save(name)
    return Path(name)


def boxes_in(name):
    """As corners that count from the image's edge, by other readers than ours."""
    if name.endswith(".json"):
        boxes = np.array([each["bbox"] for each in COCO(name).anns.values()])
    elif name.endswith(".xml"):
        keys = "left", "top", "width", "height"
        boxes = np.array([[int(box.get(key)) for key in keys] for box in ElementTree.parse(name).iter("box")])
    else:
        boxes = np.vstack([np.loadtxt(file, ndmin=2) for file in sorted(Path("labels/train").iterdir())])[:, 1:5] * 200
        boxes[:, :2] -= boxes[:, 2:] / 2
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


@pytest.mark.parametrize("name", ["out.json", "out.xml", "data.yaml"])
@pytest.mark.parametrize("images", ["ab", "aa"])
def test_a_made_box_fits_all_the_points_and_is_no_label(name, images):
    points = np.stack([WING, WING + np.array([0, 100])])
    lmk.write_annotations(lmk.Annotations([picture(f"{each}.png") for each in images], points), "in.csv")
    data = lmk.read_annotations("in.csv")  # two on an image get squares to train with
    for write in lambda: lmk.write_annotations(data, name), lambda: main(["convert", "in.csv", name]):
        write()
        margins = (np.hstack([points.min(1), points.max(1)]) + 0.5 - boxes_in(name)) * (1, 1, -1, -1)
        assert (margins > 1).all() and (margins < 10).all()
        again = lmk.read_annotations(name)
        assert (again.boxes is None, again.box_source) == (data.boxes is None, data.box_source)


def test_only_the_boxes_that_were_drawn_go_into_a_table():
    picture("a.png"), picture("b.png")
    Path("in.csv").write_text(
        "image,box_x0,box_y0,box_x1,box_y1,n_x,n_y\na.png,1.0,2.0,30.0,40.0,15.0,16.0\nb.png,,,,,25.0,26.0\n"
    )
    lmk.write_annotations(lmk.read_annotations("in.csv"), "out.csv")
    assert Path("out.csv").read_text() == Path("in.csv").read_text()


@pytest.mark.parametrize("unit", ["mm", "scale_units"])
def test_coco_keeps_the_scale(unit):
    data = lmk.Annotations([picture("a.png"), picture("b.png")], [WING] * 2, pixel_size=[0.05, np.nan])
    data.unit = unit
    assert not any("SCALE" in loss for loss in lmk.write_annotations(data, "out.json"))
    assert 0.05 in json.loads(Path("out.json").read_text())["annotations"][0].values()
    again = lmk.read_annotations("out.json")
    np.testing.assert_equal((again.pixel_size.numpy(), again.unit), (data.pixel_size.numpy(), unit))


def test_tps_comes_back_digit_for_digit():
    picture("a.png", (2000, 1600)), picture("b.png", (2000, 1600))
    Path("in.tps").write_text(TPS)
    data = lmk.read_annotations("in.tps")
    assert lmk.write_annotations(data[[0, 1]], "out.tps") == [] and Path("out.tps").read_text() == TPS
    data.points[1, 1, 0] = 7.1
    lmk.write_annotations(data, "moved.tps")
    assert Path("moved.tps").read_text() == TPS.replace("3.00000", "7.10000")


@pytest.mark.parametrize("with_images", [True, False])
def test_convert_keeps_a_specimen_with_too_few_points_or_none(with_images, capsys):
    for name in "abcd" * with_images:
        picture(f"{name}.png", (2000, 1600))
    Path("in.tps").write_text(SHORT + TPS + "LM=0\nIMAGE=d.png\nID=4\n")
    assert main(["convert", "in.tps", "out.tps"]) == 0 and "c.png" in capsys.readouterr().err
    assert Path("out.tps").read_text() == SHORT + TPS + "LM=2\n" + "-1.00000 -1.00000\n" * 2 + "IMAGE=d.png\nID=4\n"
    assert main(["convert", "in.tps", "even.tps", "--skip-uneven"]) == 0 and Path("even.tps").read_text() == TPS
    assert main(["convert", "in.tps", "out.csv"]) == 1


def test_a_specimen_in_which_nothing_was_found_has_missing_points():
    nothing = Instances(Path("a.png"), None, np.zeros((0, 3, 2)), None, [Details()], [np.nan])
    write_instances([nothing], Header(lmk.Scheme.numbered(3), Path(), False, predicted=True), Path("out.tps"))
    assert Path("out.tps").read_text().splitlines()[:5] == ["LM=3", *["-1.00000 -1.00000"] * 3, "IMAGE=a.png"]


def test_every_made_id_is_unique():
    names = ["males/01.jpg", "females/01.jpg", "a.png", "a_1.png", "a.png", "b.png", "b.jpg", "c.png", "d.png"]
    data = lmk.Annotations(list(map(picture, names)), [WING + 10 * k for k in range(9)])
    data.details[8] = Details(specimen="c")
    lmk.write_annotations(data, "out.tps")
    ids = [line[3:] for line in Path("out.tps").read_text().splitlines() if line.startswith("ID=")]
    assert ids[:2] == ["males/01", "females/01"] and ids[8] == "c" and len(set(ids)) == 9


def test_one_scale_leaves_the_other_dicom_files_their_spacing():
    for name in "ab":
        tags = Dataset()
        tags.file_meta, tags.SOPClassUID = FileMetaDataset(), SecondaryCaptureImageStorage
        tags.file_meta.TransferSyntaxUID, tags.PixelSpacing = ExplicitVRLittleEndian, [0.25, 0.25]
        tags.set_pixel_data(np.zeros((40, 50), np.uint8), "MONOCHROME2", 8)
        tags.save_as(f"{name}.dcm", enforce_file_format=True)
    Path("in.tps").write_text("LM=1\n1 2\nIMAGE=a.dcm\nSCALE=0.5\nLM=1\n3 4\nIMAGE=b.dcm\n")
    assert lmk.read_annotations("in.tps").pixel_size.tolist() == [0.5, 0.25]


def everything():
    return {str(file): file.is_file() and file.read_bytes() for file in Path().rglob("*")}


def interrupt(monkeypatch, owner, name, call):
    real, calls = getattr(owner, name), iter(range(1, 99))

    def interrupted(*arguments):
        if next(calls) == call:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(owner, name, interrupted)


@pytest.mark.parametrize("name", ["out", "out/data.yaml"])
def test_many_files_appear_all_together_or_not_at_all(name, monkeypatch):
    images = [picture(f"{each}.png") for each in "abc"]
    for shift in range(2):  # into a new folder, and then into the same one
        data, before = lmk.Annotations(images, [WING + shift] * 3), everything()
        interrupt(monkeypatch, folders.FolderDraft, "write", 3)
        with pytest.raises(KeyboardInterrupt):
            lmk.write_annotations(data, name)
        assert everything() == before
        lmk.write_annotations(data, name)
    interrupt(monkeypatch, Path, "replace", 2)
    with pytest.raises(KeyboardInterrupt):
        lmk.write_annotations(lmk.Annotations(images, [WING + 2] * 3), name)
    np.testing.assert_allclose(lmk.read_annotations(name).points, [WING + 2] * 3, atol=1e-3)


def test_a_points_visibility_is_written_and_is_no_landmark():
    scheme, ones = lmk.Scheme(["x", "y"]), np.ones((1, 2), np.float32)
    found = Instances(picture("a.png"), (200, 200), WING[None, :2], None, [Details()], [np.nan], ones[0, :1], ones)
    for name in "out.csv", "out.json":
        header = Header(scheme, Path(), False, predicted=True, visibility=True)
        write_instances([replace(found, visibility=np.float32([[0.9, 0.2]]))], header, Path(name))
        again = lmk.read_annotations(name)
        assert again.scheme == scheme and again.points.tolist() == [WING[:2].tolist()]
    assert Path("out.csv").read_text().endswith(",0.9,0.2,model\n")
    assert COCO("out.json").anns[1]["visibility"] == [0.9, 0.2]
