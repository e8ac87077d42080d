"""What a format holds besides points is kept, or listed as lost; and other programs read what we write."""

import json

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import lmk
from lmk.annotations.formats.files import list_images
from lmk.annotations.formats.instances import Header, Instances
from lmk.annotations.formats.records import Details
from lmk.annotations.formats.writers import write_instances
from lmk.errors import LmkWarning
from tests.support.annotation_files import FILES, IMAGES, NAMES

pytestmark = pytest.mark.filterwarnings("ignore:.*several categories")


def coco(names=IMAGES):
    common = {"iscrowd": 0, "num_keypoints": 3, "segmentation": [[1, 2, 3, 4, 5, 6]], "bbox": [1.25, 2, 33, 22]}
    return {
        "info": {"year": 2020},
        "licenses": [{"id": 4}],
        "categories": [
            {"id": key, "name": name, "keypoints": list(NAMES), "skeleton": []}
            for key, name in [(5, "fly"), (9, "bee")]
        ],
        "images": [
            {"id": 70 + k, "file_name": name, "height": 40, "width": 50, "license": 4} for k, name in enumerate(names)
        ],
        "annotations": [
            common
            | {
                "id": key,
                "image_id": image,
                "category_id": kind,
                "area": key / 2,
                "keypoints": [x, 20, 2, x + 9, 5, 1, x, 8, 2],
            }
            for key, image, kind, x in [(801, 70, 5, 4), (455, 71, 5, 10.5), (630, 70, 9, 22)]
        ],
    }


def test_coco_comes_back_as_it_was(saved, tmp_path):
    data = lmk.read_annotations(saved("in.json", json.dumps(coco())))
    assert lmk.write_annotations(data, tmp_path / "out.json") == []
    assert json.loads((tmp_path / "out.json").read_text()) == coco()
    losses = " ".join(lmk.write_annotations(data, tmp_path / "out.csv"))
    assert all(word in losses for word in ("ids", "areas", "categories", "occluded"))

    assert "ids" in lmk.write_annotations(data[[0, 0, 2]], tmp_path / "twice.json")[0]
    twice = COCO(tmp_path / "twice.json")
    assert [twice.cats[each["category_id"]]["name"] for each in twice.anns.values()] == ["fly", "fly", "bee"]


@pytest.mark.parametrize("listed", [True, False])
def test_pycocotools_scores_predictions(saved, tmp_path, listed):
    """Their ids come from the COCO file that lists the images, or else from names such as COCO's own."""
    document = coco(IMAGES if listed else ["000070.png", "000071.png"])
    document["categories"] = [document["categories"][0] | {"id": 5 if listed else 1}]
    document["annotations"] = [each | {"category_id": 5 if listed else 1} for each in document["annotations"][:2]]
    path = saved("truth.json", json.dumps(document))
    data, no_score = lmk.read_annotations(path), np.full(1, np.nan)
    details = [record.details if listed else Details() for record in list_images(path)]
    found = [
        Instances(data.images[k], (40, 50), data.points[[k]].numpy(), None, [details[k]], [np.nan], no_score)
        for k in (1, 0)
    ]
    write_instances(found, Header(data.scheme, tmp_path, False, predicted=True), tmp_path / "found.json")

    truth = COCO(path)
    scoring = COCOeval(
        truth, truth.loadRes(json.loads((tmp_path / "found.json").read_text())["annotations"]), "keypoints"
    )
    scoring.params.kpt_oks_sigmas = np.full(3, 0.05)
    scoring.evaluate(), scoring.accumulate(), scoring.summarize()
    assert scoring.stats[0] == pytest.approx(1)


def test_cvats_occlusion_kinds_and_rotated_boxes(saved, tmp_path):
    path = saved(
        "annotations.xml",
        """<annotations><image name="b.png" width="50" height="40">
        <skeleton label="cat" group_id="1">
        <points label="a" points="1.5,2.5"/><points label="b" points="9,9"/></skeleton>
        <box label="cat" group_id="1" xtl="0.5" ytl="6.5" xbr="20.5" ybr="14.5" rotation="90"/>
        <skeleton label="dog">
        <points label="b" occluded="1" points="30,30"/><points label="a" points="40,20"/></skeleton>
        </image></annotations>""",
    )
    with pytest.warns(LmkWarning, match=r"several categories \(cat, dog\)"):
        data = lmk.read_annotations(path)
    assert data.points[0, 0].tolist() == [1, 2]
    assert lmk.write_annotations(data, tmp_path / "out.json") == [
        "made a box around the points of each instance that had none"
    ]
    theirs = COCO(tmp_path / "out.json")
    assert [(theirs.cats[each["category_id"]]["name"], each["keypoints"][2::3]) for each in theirs.anns.values()] == [
        ("cat", [2, 2]),
        ("dog", [2, 1]),
    ]
    assert theirs.anns[1]["bbox"] == pytest.approx([6.5, 0.5, 8, 20])
    assert {"dropped categories", "dropped which points are hidden (occluded)"} == {
        *lmk.write_annotations(data, tmp_path / "o.csv")
    }


def test_label_studios_box_turns_about_its_first_corner(saved):
    tasks = json.loads(FILES["studio.json"])
    value = {"x": 40, "y": 10, "width": 40, "height": 25, "rotation": 30}  # 20 × 10 pixels, from 20, 4
    tasks[0]["annotations"][0]["result"].append(
        {"id": "r", "type": "rectangle", "value": value, "original_width": 50, "original_height": 40}
    )
    cosine = 3**0.5 / 2
    box = lmk.read_annotations(saved("studio.json", json.dumps(tasks))).boxes[0]
    np.testing.assert_allclose(box + 0.5, [20 - 5, 4, 20 + 20 * cosine, 4 + 10 + 10 * cosine], atol=1e-4)


def test_tps_outlines_stay_outlines(saved, tmp_path):
    lines = ["LM=1", "5.00000 6.00000", "CURVES=1", "POINTS=1", "1.00000 2.00000"]
    lines += ["OUTLINES=1", "POINTS=2", "3.00000 4.00000", "7.00000 8.00000", "IMAGE=b.png", "ID=b"]
    path = saved("in.tps", "\n".join(lines))
    assert lmk.write_annotations(lmk.read_annotations(path), tmp_path / "out.tps") == []
    assert (tmp_path / "out.tps").read_text().splitlines() == lines
    data = lmk.read_annotations(path, curves=True)
    assert len(data.scheme) == 2 and "dropped each specimen's OUTLINES" in lmk.write_annotations(
        data, tmp_path / "o.csv"
    )


ODD_FILES = ["R&D.png", "o'k.png", "a&amp;b.png", "&copy 'x' é.png"]


@pytest.fixture
def odd(tmp_path):
    for name in ODD_FILES:
        Image.new("L", (50, 40)).save(tmp_path / name)
    return [tmp_path / name for name in ODD_FILES]


def test_dlibs_names_are_not_escaped(tmp_path, odd):
    box = "<box top='2' left='1' width='9' height='9'>\n<label>a<b & c</label>\n<part name='it's' x='3' y='4'/>\n</box>"
    images = "".join(
        f"<image file='{name}' width='50' height='40'>\n{box}\n</image>\n" for name in [*ODD_FILES, "R&amp;D.png"]
    )
    (tmp_path / "in.xml").write_text(f"<dataset>\n<name>R&D</name>\n<images>\n{images}</images></dataset>", "utf-8")
    with pytest.warns(LmkWarning, match="R&D.png is labelled twice"):
        data = lmk.read_annotations(tmp_path / "in.xml")
    assert data.images == [*odd, odd[0]] and data.scheme.names == ("it's",)
    assert lmk.write_annotations(data[:4], tmp_path / "out.xml") == []
    assert all(f'file="{name}"' in (tmp_path / "out.xml").read_text("utf-8") for name in ODD_FILES)
    assert lmk.read_annotations(tmp_path / "out.xml").images == odd


def test_dlibs_xml_as_another_program_writes_it(saved):
    text = FILES["imglab.xml"].replace("x='7' y='8'", "y='8' x = '7'").replace(".png'", ".png' id='3'")
    assert lmk.read_annotations(saved("other.xml", text)).points[0].tolist() == [[10.5, 20], [30, 5], [7, 8]]


def test_dlib_itself_reads_ours_and_we_read_its(tmp_path, odd):
    metadata = pytest.importorskip("dlib").image_dataset_metadata
    data = lmk.Annotations(odd, np.full((4, 1, 2), 5), [[0.5, 1.5, 9.5, 10.5]] * 4)
    lmk.write_annotations(data, tmp_path / "ours.xml")
    theirs = metadata.load_image_dataset_metadata(str(tmp_path / "ours.xml"))
    assert [image.filename for image in theirs.images] == ODD_FILES
    assert str(theirs.images[0].boxes[0].rect) == "[(1, 2) (9, 10)]"  # the first and the last pixel inside
    metadata.save_image_dataset_metadata(theirs, str(tmp_path / "theirs.xml"))
    again = lmk.read_annotations(tmp_path / "theirs.xml")
    assert again.images == odd and again.boxes.equal(data.boxes)
