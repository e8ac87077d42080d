"""Formats that have a file for each image."""

import base64
import io
import json

import numpy as np
import pytest
from PIL import Image

import lmk
from lmk.errors import LmkWarning

NAN = [np.nan, np.nan]


def film(seed):
    """All share most of their structure, as radiographs do."""
    common, own = (np.random.default_rng(each).uniform(0, 255, (8, 10)) for each in (0, seed))
    return Image.fromarray((0.8 * common + 0.2 * own).astype(np.uint8)).resize((250, 200), Image.Resampling.BICUBIC)


def labelme(path, image_path, x, embedded=None, labels="ab"):
    shapes = [
        {"label": label, "points": [[x + 0.5, k + 10.5]], "shape_type": "point"} for k, label in enumerate(labels)
    ]
    if embedded:
        embedded.save(content := io.BytesIO(), "JPEG")
    data = embedded and base64.b64encode(content.getvalue()).decode()
    path.write_text(json.dumps({"shapes": shapes, "imagePath": image_path, "imageData": data}))


@pytest.fixture
def films(tmp_path):
    for number in 1, 2, 3:
        film(number).save(tmp_path / f"{number}.png")
    return tmp_path


def pairs(folder, **options):
    data = lmk.read_annotations(folder, **options)
    return {image.name: x for image, x in zip(data.images, data.points[:, 0, 0].tolist(), strict=True)}


def test_labelmes_embedded_image_tells_which_was_labelled(films):
    labelme(films / "1.json", "2.png", 1, film(1))
    labelme(films / "2.json", "2.png", 3, film(3))  # the images were renumbered, and the labels were not
    labelme(films / "other.json", "..\\old\\9.png", 2, film(2))
    assert pairs(films) == pairs(films, images=films) == {"1.png": 1, "2.png": 2, "3.png": 3}


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"image_path": "2.png", "embedded": film(7)}, "embeds another image than 2.png"),
        ({"image_path": "1.png"}, "has the name of 2.png, but its imagePath is 1.png"),
        ({"image_path": "2.png", "labels": "aba"}, "'a' is there twice"),
    ],
)
def test_an_ambiguous_file_is_named_and_the_others_are_read(films, fault, message):
    labelme(films / "1.json", "1.png", 1)
    labelme(films / "2.json", x=2, **fault)
    labelme(films / "3.json", "before renaming.png", 3)
    with pytest.warns(LmkWarning, match=f"left out .*2.json: .*{message}"):
        assert pairs(films) == {"1.png": 1, "3.png": 3}
    with pytest.raises(lmk.LmkError, match=message):
        lmk.read_annotations(films / "2.json")


def test_tps_files_of_one_specimen_are_one_set(films):
    (films / "first.tps").write_text("LM=1\n1 9\nIMAGE=1.png\nID=0\n")
    (films / "2.TPS").write_text("LM=1\n2 9\nID=1\nSCALE=0.5\n")
    (films / "3.tps").write_text("LM=0\nIMAGE=3.png\n")
    with pytest.warns(LmkWarning):
        data = lmk.read_annotations(films)
    assert [image.name for image in data.images] == ["2.png", "1.png"] and data.scheme.names == ("1",)
    assert data.points.tolist() == [[[2, 190]], [[1, 190]]] and data.pixel_size[0] == 0.5


def shapes(landmarks, unit, scaling, **curves):
    def matrix(name, rows):
        return (
            f"<{name} type=matrix nrow={len(rows)} ncol=2 as.numeric=TRUE >\n"
            + "".join("\t\t" + "\t".join(map(str, row)) + "\n" for row in rows)
            + f"</{name}>\n"
        )

    text = f"<shapes type=list>\n\t<scaling.units type=vector length=1 >{unit}</scaling.units>\n"
    text += f"\t<scaling type=vector length=1 >{scaling}</scaling>\n" + matrix("landmarks.pixel", landmarks)
    text += matrix("landmarks.scaled", [(name, 0.5, -1) for name, *_ in landmarks])
    text += "<curves.control type=list>\n" + matrix("back", [(0, 0), (9, 9)]) + "</curves.control>\n"
    text += "<curves.pixel type=list>\n" + "".join(matrix(*each) for each in curves.items()) + "</curves.pixel>\n"
    return text + "</shapes>\n"


@pytest.fixture
def stereomorph(tmp_path):
    for name in "Shapes", "Images":
        (tmp_path / name).mkdir()
    for name in "s.1", "s.2":
        film(1).save(tmp_path / "Images" / f"{name}.jpg")
    belly = [(10, 50), (11, 50), (20, 50), (20, 62)]
    first = shapes([("snout", 10, 22), ("tail tip", 52, 16)], "cm", 0.007, belly=belly)
    second = shapes([("snout", 1, 2), ("fin", 3, 4), ("tail tip", "NA", "NA")], "mm", 0.05, back=belly[:2], belly=belly)
    (tmp_path / "Shapes/s.1.txt").write_text(first), (tmp_path / "Shapes/s.2.txt").write_text(second)
    return tmp_path / "Shapes"


def test_stereomorphs_points_scales_and_curves(stereomorph, tmp_path):
    data = lmk.read_annotations(stereomorph)
    assert data.scheme.names == ("snout", "fin", "tail tip") and all(image.is_file() for image in data.images)
    np.testing.assert_equal(data.points.numpy(), [[[10, 22], NAN, [52, 16]], [[1, 2], [3, 4], NAN]])
    assert data.unit == "mm" and data.pixel_size.tolist() == pytest.approx([0.07, 0.05])
    lmk.write_annotations(data[0], tmp_path / "out.tps")
    text = (tmp_path / "out.tps").read_text()
    assert "CURVES=2\nPOINTS=0\nPOINTS=4\n10.00000 149.00000\n" in text and "SCALE=0.07\n" in text


def test_stereomorphs_curves_become_evenly_spaced_points(stereomorph):
    data = lmk.read_annotations(stereomorph, curves=True)
    assert data.scheme.names[3::12] == ("back_1", "belly_1") and data.points[0, 3:15].isnan().all()
    belly = [[x, 50] for x in range(10, 21, 2)] + [[20, y] for y in range(52, 63, 2)]
    assert data.points[:, 15:].tolist() == [belly, belly]
    assert [(each.name, each.chain) for each in data.scheme.curves][1] == ("belly", list(range(15, 27)))


def test_a_shape_file_that_is_cut_short_is_refused(stereomorph):
    (file := stereomorph / "s.2.txt").write_text(file.read_text().partition("\t\tfin")[0])
    with pytest.raises(lmk.LmkError, match=r"s\.2\.txt: it ends early"):
        lmk.read_annotations(stereomorph)
