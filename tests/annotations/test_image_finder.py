import json

import pytest
from PIL import Image

import lmk
from lmk.cli.main import main
from tests.support.samples import custom_set

DEEPLABCUT = "scorer,s,s\nbodyparts,nose,nose\ncoords,x,y\nlabeled-data\\{}\\0.png,{},6\n"


@pytest.fixture
def put(tmp_path):
    def write(name, text=None):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (20, 20)).save(path) if text is None else path.write_text(text)
        return path

    return write


def coco(name):
    return json.dumps(
        {"images": [{"id": 1, "file_name": name}], "annotations": [{"image_id": 1, "keypoints": [5, 6, 2]}]}
    )


def cvat(*images):
    entries = (
        f'<image name="{name}" subset="{subset}"><points label="p" points="5,6"/></image>' for subset, name in images
    )
    return f"<annotations>{''.join(entries)}</annotations>"


def found(path, **options):
    return [image.resolve() for image in lmk.read_annotations(path, **options).images]


@pytest.mark.parametrize(
    ("file", "name", "image", "other"),
    [
        ("annotations/person_keypoints_val2017.json", "0.png", "val2017/0.png", "train2017/0.png"),
        ("annotations/person_keypoints_val2017.json", "0.png", "images/val2017/0.png", "images/train2017/0.png"),
        ("annotations/person_keypoints_Test.json", "a/0.png", "images/test/a/0.png", "images/train/a/0.png"),
        ("annotations/all.json", "a/0.png", "images/a/0.png", "images/b/0.png"),
        ("annotations/all.json", "0.png", "photos/0.png", "photos/1.png"),
        ("val.json", "0.png", "val/0.png", "train/0.png"),
    ],
)
def test_cocos_layouts(put, tmp_path, file, name, image, other):
    put(other), put(file, coco(name)), put("annotations/captions.json", '{"images": [], "annotations": []}')
    assert [put(image)] == found(tmp_path / file) == found(tmp_path)


def test_an_absent_image_is_not_taken_from_another_split(put):
    put("val2017/1.png"), put("train2017/0.png"), put("images/train/1.png"), put("images/train/2.png")
    assert not found(put("annotations/keypoints_val2017.json", coco("0.png")))[0].exists()
    assert not found(put("annotations.xml", cvat(("train", "1.png"), ("test", "2.png"))))[1].exists()


def test_a_runs_folder_with_the_files_name_is_no_split(put):
    put("wings/pictures/worst.png")
    assert [put("photos/0.png")] == found(put("wings.json", coco("0.png")))


def test_cvats_subsets(put, tmp_path):
    images = [put(f"images/{subset}/frame_0.png") for subset in ("Train", "Test")]
    path = put("annotations.xml", cvat(("Train", "frame_0.png"), ("Test", "frame_0.png")))
    assert found(path) == found(tmp_path) == images and lmk.read_annotations(path).boxes is None
    assert found(put("far/away/from/it/a.xml", path.read_text()), images=tmp_path / "images") == images
    assert [put("task/images/a/b/0.png")] == found(put("task/annotations.xml", cvat(("default", "a/b/0.png"))))


def test_a_deeplabcut_project(put, tmp_path):
    images = [put(f"labeled-data/{video}/0.png") for video in ("one", "two")]
    put("labeled-data/one/CollectedData_s.csv", DEEPLABCUT.format("one", 3))
    put("labeled-data/one/CollectedData_swindows.csv", DEEPLABCUT.format("one", 9))
    put("labeled-data/two/CollectedData_s.csv", DEEPLABCUT.format("one", 4))  # its folder was renamed
    put("labeled-data/one_labeled/0.png")
    config = put("config.yaml", "scorer: s\nbodyparts: [nose]")
    assert found(tmp_path) == found(tmp_path / "labeled-data") == found(config) == images
    assert lmk.read_annotations(tmp_path).points[:, 0, 0].tolist() == [3, 4]
    images[1].unlink()
    assert found(tmp_path) == images


@pytest.mark.parametrize(
    ("skeleton", "outlines"),
    [
        ("[[tail, nose], [bodypart1, bodypart2], [nose]]", ((1, 0),)),
        ("", ()),
        ("[nose, {tail: nose}, [[nose], tail]]", ()),
        ("[[tail, nose", ()),
    ],
)
def test_a_deeplabcut_projects_skeleton_is_read(put, tmp_path, skeleton, outlines):
    put("labeled-data/one/0.png")
    rows = "scorer,s,s,s,s", "bodyparts,nose,nose,tail,tail", "coords,x,y,x,y", "labeled-data/one/0.png,3,4,7,8"
    table = put("labeled-data/one/CollectedData_s.csv", "\n".join(rows))
    put("config.yaml", f"bodyparts: [nose, tail]\nskeleton: {skeleton}")
    assert [lmk.read_annotations(each).scheme.outlines for each in (table, tmp_path)] == [outlines] * 2


def test_naming_the_folder_of_images(put, tmp_path):
    image, folder = put("disk/scans/2024/a.png"), tmp_path / "disk"
    path = put("study/labels/l.tps", "LM=1\n5 6\nIMAGE=D:\\old\\a.png")
    with pytest.raises(lmk.LmkError, match="no such image"):
        found(path)
    assert main(["convert", str(path), str(tmp_path / "l.json"), "--images", str(folder)]) == 0
    assert found(tmp_path / "l.json") == [image]
    put("study/labels/a.png")
    assert found(path, images=folder) == found(put("study/pts/a.pts", "{\n1 2\n}").parent, images=folder) == [image]
    custom = custom_set(train=str(path), images=str(folder))
    assert custom.training_split().images == [image]
    with pytest.raises(lmk.LmkError, match="no such folder of images"):
        found(path, images=tmp_path / "nowhere")
