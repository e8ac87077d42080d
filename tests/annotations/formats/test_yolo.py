import numpy as np
import pytest
import yaml
from PIL import Image

import lmk
from lmk.errors import LmkWarning

LINE = "1 0.5 0.5 0.6 0.5 0.25 0.5 2 0.75 0.25 1 0 0 0\n"
POINTS = [[49.5, 49.5], [149.5, 24.5], [np.nan, np.nan]]
SHAPE = "kpt_shape: [3, 3]\nflip_idx: [1, 0, 2]\nnames: [cat, dog]\n"


def make(root, description, *images, line=LINE):
    for image in images:
        label = root / image.replace("images", "labels").replace(".png", ".txt")
        for file in root / image, label:
            file.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (200, 100)).save(root / image)
        label.write_text(line)
    if description:
        (root / "data.yaml").write_text(description)
    return root


@pytest.mark.parametrize(
    ("image", "entries", "part"),
    [
        ("images/a.png", "train: images", ""),
        ("images/train/a.b.png", "path: /home/else/pets\ntrain: images/train\nval: images/train\ntest:", "data.yaml"),
        ("train/images/a.png", "train: ../train/images\nval: ../valid/images", ""),
        ("images/train/a.png", "path: .\ntrain: train.txt", ""),
        ("images/train/a.png", "train: [images/train]", "labels/train"),
        ("images/train/a.png", "train: images/train", "images/train"),
        ("images/train/a.png", "train: images/train", "labels/train/a.txt"),
        ("train/images/a.png", "train: train/images", "train"),
        ("images/a.png", None, ""),
    ],
)
def test_the_layouts_that_tools_export(tmp_path, image, entries, part):
    (tmp_path / "train.txt").write_text(f"data/{image}\n")
    data = lmk.read_annotations(make(tmp_path, entries and f"{SHAPE}{entries}", image) / part)
    np.testing.assert_equal(data.points.numpy(), [POINTS])
    assert data.boxes.tolist() == [[39.5, 24.5, 159.5, 74.5]] and data.images[0].samefile(tmp_path / image)
    assert data.scheme.mirror_order() == (entries and [1, 0, 2])


def test_points_of_two_values_and_several_splits(tmp_path):
    line = "0 0.5 0.5 0.6 0.5 0.25 0.5 0.75 0.25 0 0"
    make(tmp_path, "kpt_shape: [3, 2]\ntrain: images/a\nval: images/b", "images/a/0.png", "images/b/0.png", line=line)
    with pytest.warns(LmkWarning, match="train and val are read as one set"):
        np.testing.assert_equal(lmk.read_annotations(tmp_path).points.numpy(), [POINTS] * 2)
    assert len(lmk.read_annotations(tmp_path / "images/b")) == 1


def test_what_we_write_is_what_was_read(tmp_path):
    data = lmk.read_annotations(make(tmp_path / "in", SHAPE + "train: images", "images/a.png"))
    assert lmk.write_annotations(data, tmp_path / "out/data.yaml") == []
    np.testing.assert_allclose(np.loadtxt(tmp_path / "out/labels/train/a.txt"), np.array(LINE.split(), float))
    written = yaml.safe_load((tmp_path / "out/data.yaml").read_text())
    assert (written["kpt_shape"], written["flip_idx"], written["names"]) == ([3, 3], [1, 0, 2], {0: "cat", 1: "dog"})
    assert (tmp_path / "out" / written["val"] / "a.png").is_file()

    data.points[0, 0, 0] = 230
    (tmp_path / "out/labels/train/a.txt").write_text("corrected")
    with pytest.warns(LmkWarning, match="outside its image"), pytest.warns(LmkWarning, match="are kept as"):
        lmk.write_annotations(data, tmp_path / "out/data.yaml")
    assert (tmp_path / "out/labels/train/a.txt.1.bak").read_text() == "corrected"
    assert lmk.read_annotations(tmp_path / "out").points[0, 0].isnan().all()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (LINE[:-5], "line 1: 12 values"),
        (LINE.replace("0.75", "150"), "fractions"),
        (LINE.replace("0.6", "o.6"), "'o.6'"),
    ],
)
def test_a_fault_is_named(tmp_path, line, message):
    with pytest.raises(lmk.LmkError, match=message):
        lmk.read_annotations(make(tmp_path, SHAPE + "train: images", "images/a.png", line=line))


def test_labels_without_their_image_are_named(tmp_path):
    (make(tmp_path, SHAPE + "train: images", "images/a.png", "images/b.png") / "images/b.png").unlink()
    with pytest.raises(lmk.LmkError, match="b: no such image"):
        lmk.read_annotations(tmp_path)


def test_an_image_that_has_left_the_set_leaves_its_folders_and_is_kept(tmp_path):
    data = lmk.read_annotations(make(tmp_path / "in", SHAPE + "train: images", "images/a.png", "images/b.png"))
    lmk.write_annotations(data, tmp_path / "out/data.yaml")
    with pytest.warns(LmkWarning, match=r"kept as .*b\.txt\.1\.bak"):
        lmk.write_annotations(data[:1], tmp_path / "out/data.yaml")
    assert sorted(file.name for file in tmp_path.glob("out/*/train/*")) == [
        "a.png",
        "a.txt",
        "b.png.1.bak",
        "b.txt.1.bak",
    ]
