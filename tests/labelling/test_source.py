"""An opened file that is corrected elsewhere, opened with other options, or taken back."""

import json

import pytest
from PIL import Image

import lmk
from lmk.labelling.exporting import export_labels
from lmk.labelling.importing import import_labels, take_back
from lmk.labelling.landmarks import set_landmarks
from lmk.labelling.source import options_to_open, source_summary
from lmk.labelling.watcher import FolderWatcher
from tests.labelling.steps import answer, cells_of, edit, place, question, statuses, swap

TABLE = "image,a_x,a_y,b_x,b_y\nw1.png,1,30,11,31\nw2.png,2,30,12,32\nw10.png,3,30,13,33\n"


@pytest.fixture
def table(project, folder):
    (table := folder / "labels.csv").write_text(TABLE)
    import_labels(project, table)
    return table


def points(project, name):
    return [cell["xy"] for cell in cells_of(project, name).values()]


def correct(project, file, text):
    file.write_text(text)
    FolderWatcher(project).look()


def test_corrections_join_the_users_edits_and_a_clash_is_asked(project, folder, table):
    edit(project, "w2.png", {"1/0": {"xy": [5, 5]}})
    edit(project, "w10.png", {"1/0": {"xy": [6, 6]}})
    set_landmarks(project.store, project.store.get("landmarks"), [[1, "second"], [0, "a"]])
    table.write_text(corrected := TABLE.replace("11,31", "21,31").replace("12,32", "22,32").replace(",3,30", ",4,30"))
    with pytest.raises(lmk.LmkError, match=r"labels\.csv has changed .* lmk label"):
        lmk.read_annotations(project.store.work)
    FolderWatcher(project).look()
    with pytest.warns(match="w10.png: it has changed"):
        assert lmk.read_annotations(project.store.work).points.tolist() == [[[21, 31], [1, 30]], [[22, 32], [5, 5]]]
    assert question(project, "w10.png")["cells"]["1/0"] == {"xy": [4, 30]}
    answer(project, "w10.png", take=False)
    correct(project, table, corrected.replace("w1.png,1,30,21,31\n", ""))
    assert list(statuses(project).values()) == ["empty", "accepted", "accepted"] and points(project, "w10.png")[0] == [
        6,
        6,
    ]


def test_the_files_names_follow_renamed_pictures_whether_or_not_it_is_updated(project, folder, table):
    swap(folder / "w1.png", folder / "w2.png")
    (folder / "w10.png").rename(folder / "w3.png")
    correct(project, table, corrected := TABLE.replace("11,31", "11,35").replace("13,33", "14,33"))
    expected = [[[2, 30], [12, 32]], [[1, 30], [11, 35]], [[3, 30], [14, 33]]]
    assert [points(project, name) for name in statuses(project)] == expected
    correct(
        project, table, corrected.replace("w1.", "x.").replace("w2.", "w1.").replace("x.", "w2.").replace("w10", "w3")
    )
    assert [points(project, name) for name in statuses(project)] == expected


def test_an_image_that_arrives_later_gets_its_labels(project, folder, tmp_path):
    (folder / "w2.png").rename(tmp_path / "w2.txt")
    (table := folder / "labels.csv").write_text(TABLE)
    assert "w2.png is not in the folder" in import_labels(project, table)[0]
    place(project, "w1.png", [[7, 7], [8, 8]])
    (tmp_path / "w2.txt").rename(folder / "w2.png")
    FolderWatcher(project).look()
    assert points(project, "w2.png")[0] == [2, 30] and points(project, "w1.png")[0] == [7, 7]
    assert source_summary(project)["notes"] == []


def test_one_of_a_folders_files_is_corrected(project, folder):
    for name in "w1", "w2", "w10":
        (folder / f"{name}.pts").write_text("version: 1\nn_points: 1\n{\n3 4\n}\n")
    import_labels(project, folder)
    export_labels(project, "tps", "beside them")
    correct(project, folder / "w2.pts", "version: 1\nn_points: 1\n{\n9 9\n}\n")
    assert [points(project, name) for name in statuses(project)] == [[[2, 3]], [[8, 8]], [[2, 3]]]


@pytest.mark.parametrize("text", ["", "image,a_x,a_y,placed_by\nw1.png,1,1,model\n"])
def test_a_file_that_no_longer_fits_spoils_nothing(project, table, text):
    place(project, "w2.png", [[7, 7], [8, 8]])
    correct(project, table, text)
    with pytest.warns(match="still the earlier ones"):
        assert len(lmk.read_annotations(project.store.work)) == 3
    assert "still the earlier ones" in source_summary(project)["notes"][0]


def test_predictions_that_replace_the_file_replace_no_persons_points(project, table):
    correct(project, table, "image,a_x,a_y,b_x,b_y,placed_by\nw1.png,9,9,9,9,model\n")
    assert points(project, "w1.png") == [[1, 30], [11, 31]] and statuses(project)["w1.png"] == "accepted"


def test_y_up_can_be_taken_back_before_and_after_an_edit(project, table):
    assert options_to_open(project, table, None, None) is None
    import_labels(project, table, **options_to_open(project, table, True, None))
    assert points(project, "w1.png")[0] == [1, 9] and options_to_open(project, table, None, None)["y_up"] is False
    edit(project, "w2.png", {"1/0": {"xy": [5, 5]}})
    assert options_to_open(project, table, None, None) is None
    assert "1 image clash" in import_labels(project, table, **options_to_open(project, table, False, None))[0]
    answer(project, "w2.png", take=True)
    assert [points(project, name)[0] for name in statuses(project)] == [[1, 30], [2, 30], [3, 30]]


def test_a_wrong_file_can_be_taken_back(project, folder, table):
    (right := folder / "right.csv").write_text("image,tip_x,tip_y\nw1.png,5,6\n")
    edit(project, "w2.png", {"1/0": {"xy": [5, 5]}})
    with pytest.raises(lmk.LmkError, match="holds your edits"):
        options_to_open(project, right, None, None)
    with pytest.raises(lmk.LmkError, match="its landmarks are not those"):
        import_labels(project, right)
    take_back(project)
    assert list(statuses(project).values()) == ["empty", "changed", "empty"]
    answer(project, "w2.png", take=True)
    import_labels(project, right)
    assert lmk.read_annotations(project.store.work).scheme.names == ("tip",)
    take_back(project)
    assert project.changes(-1)["landmarks"] == [] and set(statuses(project).values()) == {"empty"}


def test_labels_for_another_size_of_an_image_are_asked_about(project, folder):
    document = {
        "images": [{"id": 7, "file_name": "w1.png", "height": 80, "width": 120}],
        "annotations": [{"id": 1, "image_id": 7, "category_id": 1, "keypoints": [20.5, 40.5, 2]}],
    }
    (folder / "large.json").write_text(json.dumps(document))
    import_labels(project, folder / "large.json")
    assert statuses(project)["w1.png"] == "changed"
    answer(project, "w1.png", take=True)
    assert lmk.read_annotations(project.store.work).points.tolist() == [[[10, 20]]]
    export_labels(project, "coco", "out")
    assert [each["id"] for each in json.loads((folder / "out.json").read_text())["images"]] == [7]


def test_a_correction_waits_for_the_answer_about_its_picture(project, folder, table):
    Image.new("L", (60, 40)).save(folder / "w1.png")
    correct(project, table, TABLE.replace("11,31", "15,31"))
    answer(project, "w1.png", take=True)
    FolderWatcher(project).look()
    assert points(project, "w1.png") == [[1, 30], [15, 31]] and source_summary(project)["notes"] == []
