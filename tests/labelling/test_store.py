import math
import shutil
import sqlite3
from contextlib import closing

import pytest

import lmk
from lmk.labelling.landmarks import set_landmarks
from lmk.labelling.project import LabelProject, work_folder
from tests.labelling.steps import cells_of, edit, name_landmarks, place, summaries


def test_only_images_that_a_person_finished_are_read(project, folder):
    name_landmarks(project, "tip", "base")
    place(project, "w10.png", [[1, 2]])
    place(project, "w2.png", [[1, 2], [3, 4]], model=True)
    with pytest.raises(lmk.LmkError, match="no image is accepted yet"):
        lmk.read_annotations(folder)
    place(project, "w1.png", [[5, 6], None])
    assert [each["status"] for each in summaries(project).values()] == ["accepted", "model", "started"]
    for path in folder, folder / "lmk-labels":
        data = lmk.read_annotations(path)
        assert data.images == [folder / "w1.png"] and data.scheme.names == ("tip", "base")
        assert data.points[0, 0].tolist() == [5, 6] and data.points[0, 1].isnan().all()

    place(project, "w2.png", [[1, 2], [3, 4]])
    edit(project, "w1.png", {"skip": True})
    assert lmk.read_annotations(folder).images == [folder / "w2.png"]


def test_two_tabs_merge_and_neither_overwrites_what_it_never_saw(project):
    name_landmarks(project, "a", "b", "c")
    image, offered = summaries(project)["w1.png"]["id"], {"xy": [0, 0], "model": True}

    def from_empty(*cells):
        return project.edit(image, [[f"1/{k}", None, cell] for k, cell in enumerate(cells)])

    first = from_empty({"xy": [1, 1]}, offered, {"xy": [3, 3]})
    assert from_empty({"xy": [1, 1]}, offered, {"xy": [3, 3]})["refused"] == first["refused"] == []
    second = from_empty(offered, {"xy": [2, 2]}, {"xy": [9, 9]})
    assert second["refused"] == ["1/2"] and [cell["xy"] for cell in second["cells"].values()] == [
        [1, 1],
        [2, 2],
        [3, 3],
    ]


@pytest.mark.parametrize(
    "change",
    [
        ["1/0", None, {"xy": [math.nan, 1]}],
        ["1/0", None, {"xy": "12"}],
        ["1/box", None, [5, 5, 5, 9]],
        ["scale", None, 0],
        ["../x", None, 1],
        ["skip", True],
    ],
)
def test_a_faulty_edit_changes_nothing(project, change):
    with pytest.raises(lmk.LmkError):
        project.edit(summaries(project)["w1.png"]["id"], [["scale", None, 2], change])
    assert cells_of(project, "w1.png") == {}


def test_points_follow_their_landmark_through_changes_of_the_list(project, folder):
    name_landmarks(project, "a", "b", "c")
    place(project, "w1.png", [[1, 1], [2, 2], [3, 3]])
    before = project.store.get("landmarks")
    set_landmarks(project.store, before, [[2, "last"], [0, "a"]])
    assert lmk.read_annotations(folder).points.tolist() == [[[3, 3], [1, 1]]]
    with pytest.raises(lmk.LmkError, match="another tab"):
        set_landmarks(project.store, before, before)
    with pytest.raises(lmk.LmkError, match="2 landmarks are named 'a'"):
        name_landmarks(project, " a")
    name_landmarks(project, "b")
    assert lmk.read_annotations(folder).points.tolist() == [[[3, 3], [1, 1], [2, 2]]]
    name_landmarks(project, "new")
    assert summaries(project)["w1.png"]["status"] == "started"


def test_an_images_own_scale_comes_before_the_common_one(project, folder):
    name_landmarks(project, "a")
    for name in "w1.png", "w2.png":
        place(project, name, [[1, 1]])
    edit(project, "w2.png", {"scale": 0.25})
    project.set_common_scale(0.5)
    assert lmk.read_annotations(folder).pixel_size.tolist() == [0.5, 0.25]


def test_labels_outlast_an_absent_image_and_a_moved_folder(project, folder, tmp_path):
    name_landmarks(project, "a")
    for name in "w1.png", "w2.png":
        place(project, name, [[1, 1]])
    (folder / "w1.png").rename(tmp_path / "away.png")
    project.rescan()
    assert list(summaries(project)) == ["w2.png", "w10.png"]
    with pytest.warns(match=r"left out the labels of 1 image: w1\.png"):
        assert len(lmk.read_annotations(folder)) == 1
    moved = shutil.move(folder, tmp_path / "moved")
    (tmp_path / "away.png").rename(moved / "w1.png")
    LabelProject.open(moved, work_folder(moved, None)).rescan()
    assert lmk.read_annotations(moved).images == [moved / "w1.png", moved / "w2.png"]


def test_a_newer_damaged_or_foreign_store_is_refused(project, folder, tmp_path):
    (tmp_path / "other").mkdir()
    with pytest.raises(lmk.LmkError, match="it holds the labels of"):
        LabelProject.open(tmp_path / "other", project.store.work)
    with closing(sqlite3.connect(project.store.file)) as connection:
        connection.execute("PRAGMA user_version = 7")
    with pytest.raises(lmk.LmkError, match="version 7, and this lmk reads 1"):
        LabelProject.open(folder, project.store.work)
    project.store.file.write_bytes(content := b"not a database" * 100)
    with pytest.raises(lmk.LmkError, match=r"labels\.sqlite: cannot use it"):
        LabelProject.open(folder, project.store.work)
    assert project.store.file.read_bytes() == content
