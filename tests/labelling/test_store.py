import filecmp
import json
import math
import shutil
import sqlite3
from contextlib import closing

import pytest
from PIL import Image

import lmk
from lmk.errors import LmkWarning
from lmk.labelling.landmarks import set_landmarks
from lmk.labelling.project import LabelProject
from lmk.labelling.watcher import FolderWatcher
from tests.labelling.steps import cells_of, edit, name_landmarks, place, question, summaries, swap
from tests.support.samples import ROOT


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
    project.set_common_scale(None, 0.5)
    with pytest.raises(lmk.LmkError, match="another tab"):
        project.set_common_scale(None, 0.75)
    assert lmk.read_annotations(folder).pixel_size.tolist() == [0.5, 0.25]


def test_a_store_of_format_1_opens_whole(tmp_path):
    stored = ROOT / "tests/labelling/stored_labels/v1"
    answers, folder = json.loads((stored / "answers.json").read_text()), tmp_path / "wings"
    shutil.copytree(stored / "wings", folder)

    def check_reading():
        data = lmk.read_annotations(folder / "lmk-labels")
        assert [image.relative_to(folder).as_posix() for image in data.images] == answers["images"]
        assert data.points.nan_to_num(-1).tolist() == answers["points"] and list(data.scheme.names) == answers["names"]
        assert data.pixel_size.tolist() == answers["pixel_size"]
        assert [each.specimen for each in data.details] == answers["ids"] and data.details[0].curves == (((5, 1),),)

    check_reading()
    assert filecmp.cmp(stored / "wings/lmk-labels/labels.sqlite", folder / "lmk-labels/labels.sqlite", shallow=False)
    FolderWatcher(project := LabelProject.open(folder, folder / "lmk-labels")).look()
    assert {name: each["status"] for name, each in summaries(project).items()} == answers["statuses"]
    assert {name: cells_of(project, name) for name in summaries(project)} == answers["cells"]
    check_reading()

    swap(folder / "w1.png", folder / "w2.png")
    (folder / "wings.tps").write_text((folder / "wings.tps").read_text().replace("3.25 4", "3.5 4"))
    FolderWatcher(project).look()
    assert cells_of(project, "w1.png") == answers["cells"]["w2.png"] | {"1/1": {"xy": [3.5, 3]}}
    assert cells_of(project, "w2.png") == answers["cells"]["w1.png"]


def test_a_store_of_format_2_opens_whole(tmp_path):
    stored = ROOT / "tests/labelling/stored_labels/v2"
    answers, folder = json.loads((stored / "answers.json").read_text()), tmp_path / "wings"
    shutil.copytree(stored / "wings", folder)
    (folder / "renamed.png").rename(folder / "moved.png")  # only its stored fingerprint can tell
    FolderWatcher(project := LabelProject.open(folder, folder / "lmk-labels")).look()
    (folder / "moved.png").rename(folder / "renamed.png")
    FolderWatcher(project).look()

    with pytest.warns(LmkWarning, match="w5.png: it has changed"):
        data = lmk.read_annotations(folder / "lmk-labels")
    assert [image.relative_to(folder).as_posix() for image in data.images] == answers["images"]
    assert data.points.nan_to_num(-1).tolist() == answers["points"] and list(data.scheme.names) == answers["names"]
    assert [[name, list(points), *ends] for name, points, *ends in data.scheme.curves] == answers["curves"]
    assert data.pixel_size.tolist() == answers["pixel_size"]
    assert [each.specimen for each in data.details] == answers["ids"]
    assert {name: each["status"] for name, each in summaries(project).items()} == answers["statuses"]
    assert {name: cells_of(project, name) for name in summaries(project)} == answers["cells"]
    assert question(project, "w5.png")["cells"] == answers["offered"]


def test_the_migration_asks_about_an_image_of_another_size(tmp_path):
    folder = shutil.copytree(ROOT / "tests/labelling/stored_labels/v1/wings", tmp_path / "wings")
    Image.new("L", (24, 16)).save(folder / "w1.png")
    (project := LabelProject.open(folder, folder / "lmk-labels")).rescan()
    assert [summaries(project)[name]["status"] for name in ("w1.png", "w2.png")] == ["changed", "accepted"]


def test_each_edit_outlasts_a_power_cut(project):
    with project.store.transaction() as tables:
        assert tables.execute("PRAGMA synchronous").fetchone()[0] == 3  # EXTRA


def test_a_newer_damaged_or_foreign_store_is_refused(project, folder, tmp_path):
    (tmp_path / "other").mkdir()
    with pytest.raises(lmk.LmkError, match="it holds the labels of"):
        LabelProject.open(tmp_path / "other", project.store.work)
    with closing(sqlite3.connect(project.store.file)) as connection:
        connection.execute("PRAGMA user_version = 7")
    with pytest.raises(lmk.LmkError, match="version 7, and this lmk reads 2"):
        LabelProject.open(folder, project.store.work)
    project.store.file.write_bytes(content := b"not a database" * 100)
    with pytest.raises(lmk.LmkError, match=r"labels\.sqlite: cannot use it"):
        LabelProject.open(folder, project.store.work)
    assert project.store.file.read_bytes() == content
