"""Whatever happens to the files, labels stay with the picture that they were placed on."""

import os
import random
import shutil

import numpy as np
import pytest
from PIL import Image

import lmk
from lmk.annotations.store import fingerprints
from lmk.cli.main import main
from lmk.labelling.project import LabelProject
from tests.labelling.steps import answer, cells_of, edit, name_landmarks, place, question, statuses, summaries, swap


def draw(path, number, size=(60, 40)):
    """Its number is its grey level, and is the x of its right label."""
    path.parent.mkdir(exist_ok=True)
    Image.new("L", size, number).save(path)


def read(folder):
    """Each accepted image's x, by its name."""
    data = lmk.read_annotations(folder / "lmk-labels")
    return {
        path.relative_to(folder).as_posix(): x
        for path, x in zip(data.images, data.points[:, 0, 0].tolist(), strict=True)
    }


@pytest.fixture
def folder(tmp_path):
    for number in range(1, 6):
        draw(tmp_path / "wings" / f"{number}.bmp", number)  # all of one length
    return tmp_path / "wings"


@pytest.fixture(autouse=True)
def labelled(project):
    name_landmarks(project, "a")
    for number in range(1, 6):
        place(project, f"{number}.bmp", [[number, 9]])


def test_deleting_one_and_renumbering_the_rest(project, folder, tmp_path):
    (folder / "2.bmp").unlink()
    for number in 3, 4, 5:
        (folder / f"{number}.bmp").rename(folder / f"{number - 1}.bmp")
    with pytest.warns(match=r"1 image: 2\.bmp: the picture that was labelled under this name is no longer"):
        assert read(folder) == {"1.bmp": 1, "2.bmp": 3, "3.bmp": 4, "4.bmp": 5}  # before lmk label has looked
    assert main(["convert", str(folder), str(tmp_path / "out.csv")]) == 0
    assert lmk.read_annotations(tmp_path / "out.csv").points[:, 0, 0].tolist() == [1, 3, 4, 5]
    project.rescan()
    assert set(statuses(project).values()) == {"accepted"} and cells_of(project, "2.bmp") == {"1/0": {"xy": [3, 9]}}


@pytest.mark.filterwarnings("ignore:left out")
@pytest.mark.parametrize("seed", range(3))
def test_no_moves_copies_or_deletions_put_labels_on_another_picture(project, folder, seed):
    rng, names = random.Random(seed), [*(f"{n}.bmp" for n in range(1, 7)), "a/1.bmp", "a/2.BMP", "A.bmp"]
    (folder / "a").mkdir()
    for _ in range(30):
        there = [path for name in names if (path := folder / name).exists()]
        one, other = rng.choice(there), folder / rng.choice(names)
        if one != other and (len(there) > 4 or not other.exists()):
            rng.choice([os.replace, shutil.copy2, *[swap] * other.exists()])(one, other)
        if rng.random() < 0.5:
            project.rescan()
        pictures = {name: Image.open(folder / name).getpixel((0, 0)) for name in names if (folder / name).exists()}
        found = read(folder)
        assert found.items() <= pictures.items() and set(found.values()) == set(pictures.values())


def test_a_replaced_picture_is_left_out_until_the_user_answers(project, folder):
    original = (folder / "1.bmp").read_bytes()
    for number in 1, 2, 3:
        draw(folder / f"{number}.bmp", 100 + number)
    with pytest.warns(match="3 images: 1.bmp .*lmk label asks"):
        assert read(folder) == {"4.bmp": 4, "5.bmp": 5}
    project.rescan()
    assert statuses(project)["1.bmp"] == "changed" and cells_of(project, "1.bmp") == {}
    assert question(project, "1.bmp")["cells"] == {"1/0": {"xy": [1, 9]}} and question(project, "1.bmp")["alike"] == 3
    answer(project, "1.bmp", take=False)
    answer(project, "2.bmp", take=True, all_alike=True)
    project.rescan()
    assert statuses(project)["1.bmp"] == "empty" and read(folder) == {f"{n}.bmp": n for n in range(2, 6)}
    (folder / "1.bmp").write_bytes(original)
    assert read(folder)["1.bmp"] == 1


@pytest.mark.filterwarnings("ignore:only 1 of 5 specimens have a scale")
def test_another_size_takes_scaled_labels_or_new_ones(project, folder):
    edit(project, "1.bmp", {"scale": 0.5, "1/box": [-0.5, -0.5, 9.5, 19.5]})
    draw(folder / "1.bmp", 1, (120, 80))
    draw(folder / "2.bmp", 2, (30, 40))
    project.rescan()
    answer(project, "1.bmp", take=True, all_alike=True)
    assert cells_of(project, "1.bmp") == {"1/0": {"xy": [2.5, 18.5]}, "scale": 0.25, "1/box": [-0.5, -0.5, 19.5, 39.5]}
    assert statuses(project)["2.bmp"] == "changed"
    place(project, "2.bmp", [[7, 7]])
    assert read(folder) == {"1.bmp": 2.5, "2.bmp": 7, "3.bmp": 3, "4.bmp": 4, "5.bmp": 5}


def test_missing_and_half_copied_pictures_recover(client, project, folder, tmp_path):
    whole = (folder / "1.bmp").read_bytes()
    (folder / "1.bmp").write_bytes(whole[:20])
    (folder / "2.bmp").rename(tmp_path / "away.bmp")
    draw(folder / "6.bmp", 6)
    new = (folder / "6.bmp").read_bytes()
    (folder / "6.bmp").write_bytes(new[:1500])
    project.rescan()
    for name in "1.bmp", "6.bmp":
        assert client.post(f"/key/api/images/{summaries(project)[name]['id']}/open", json={}).json["fault"]
    moved = shutil.move(folder, tmp_path / "moved")
    (moved / "1.bmp").write_bytes(whole)
    (moved / "6.bmp").write_bytes(new)
    (tmp_path / "away.bmp").rename(moved / "2.bmp")
    (project := LabelProject.open(moved, moved / "lmk-labels")).rescan()
    assert list(statuses(project).values()) == ["accepted"] * 5 + ["empty"]
    assert not any(each["fault"] for each in summaries(project).values())


def test_a_late_edit_goes_to_the_picture_that_was_on_the_screen(project, folder):
    draw(folder / "6.bmp", 6)
    project.rescan()
    project.picture_of(image := summaries(project)["6.bmp"]["id"])
    swap(folder / "6.bmp", folder / "1.bmp")
    project.edit(image, [["1/0", None, {"xy": [6, 9]}]])
    assert read(folder).items() >= {("1.bmp", 6), ("6.bmp", 1)}


def test_unchanged_files_are_not_read_but_one_changed_pixel_is_seen(project, folder, monkeypatch):
    monkeypatch.setattr(fingerprints, "_COARSEST_CLOCK", -1)
    pixels = np.zeros((400, 600), np.uint8)
    Image.fromarray(pixels).save(large := folder / "large.bmp")
    project.rescan()
    place(project, "large.bmp", [[1, 1]])
    with monkeypatch.context() as patch:
        patch.setattr(fingerprints, "_glance", None)
        project.rescan()
    pixels[200, 300], before = 1, large.stat()
    Image.fromarray(pixels).save(large)
    os.utime(large, ns=(before.st_atime_ns, before.st_mtime_ns))
    project.rescan()
    assert statuses(project)["large.bmp"] == "changed"
