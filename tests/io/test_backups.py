import warnings
from pathlib import Path

import pytest
from PIL import Image

import lmk
from lmk.errors import LmkWarning
from lmk.io.backups import keeping_backups
from lmk.io.files import write_atomically
from lmk.workflows.runs.run_folder import claim


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def said_by(work):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", LmkWarning)
        work()
    return [str(each.message) for each in caught if each.category is LmkWarning]


def write(text, names=("l.csv",), predicted=True):
    def work():
        with keeping_backups(predicted) as backups:
            for name in names:
                with backups.drafted_text(Path(name)) as file:
                    file.write(text)

    return said_by(work)


def files():
    return {path.name: path.read_text() for path in Path().iterdir()}


def test_a_persons_file_is_kept_once_however_often_a_script_runs():
    Path("l.csv").write_text("by hand")
    assert write("one") == ["the labels that were in l.csv are kept as l.csv.1.bak"]
    assert write("one") == write("two") == write("three") == []
    assert files() == {"l.csv": "three", "l.csv.1.bak": "by hand"}


def test_a_file_that_a_person_corrected_is_a_persons():
    for correction in "one!", "two!":
        write("ours")
        Path("l.csv").write_text(correction)
    assert write("ours") == ["the labels that were in l.csv are kept as l.csv.2.bak"]
    assert files() == {"l.csv": "ours", "l.csv.1.bak": "one!", "l.csv.2.bak": "two!"}


def test_predictions_never_replace_converted_labels_without_a_backup():
    for _ in range(2):
        assert write("converted", predicted=False) == []
        assert write("predicted") == ["the labels that were in l.csv are kept as l.csv.1.bak"]
    assert files() == {"l.csv": "predicted", "l.csv.1.bak": "converted"}


def test_writing_a_persons_file_again_as_it_was_does_not_make_it_ours():
    Path("l.csv").write_text("by hand")
    assert write("by hand", predicted=False) == []
    write("other", predicted=False)
    assert files() == {"l.csv": "other", "l.csv.1.bak": "by hand"}


def test_many_files_share_a_number_and_a_message():
    for name in "a.pts", "a.pts.1.bak", "b.pts", "c.pts":
        Path(name).write_text(name)
    (message,) = write("new", ["a.pts", "b.pts", "c.pts", "d.pts"])
    assert message == "the labels that were in 3 files are kept as a.pts.2.bak (and 2 more)"
    assert [files()[f"{name}.pts.2.bak"] for name in "abc"] == ["a.pts", "b.pts", "c.pts"]


def test_with_no_place_for_its_notes_it_errs_towards_keeping(monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", __file__)
    assert write("one") == write("one") == []
    write("two")
    assert files() == {"l.csv": "two", "l.csv.1.bak": "one"}


def test_a_failed_write_changes_nothing():
    Path("l.csv").write_text("by hand")
    with pytest.raises(ZeroDivisionError), keeping_backups(True) as backups, backups.drafted_text(Path("l.csv")):
        raise ZeroDivisionError
    assert files() == {"l.csv": "by hand"}


def test_labels_stay_where_their_backup_cannot_be_made():
    name = "l" * 250 + ".csv"
    Path(name).write_text("by hand")
    with pytest.raises(lmk.LmkError, match="too long"):
        write("new", [name])
    assert files() == {name: "by hand"}


@pytest.mark.parametrize("name", ["l.csv", "l.tps", "l.json", "l.xml", "a.pts"])
def test_every_writer_keeps_a_backup_that_is_not_read_as_labels(name):
    Image.new("L", (9, 9)).save("a.png")
    Path(name).write_text("by hand")
    data = lmk.Annotations(["a.png"], [[[1.0, 2.0], [5.0, 7.0]]])
    (message,) = said_by(lambda: lmk.write_annotations(data, name))
    assert f"{name}.1.bak" in message and Path(f"{name}.1.bak").read_text() == "by hand"
    assert lmk.read_annotations(".").points.tolist() == [[[1, 2], [5, 7]]]


@pytest.mark.parametrize("name", ["x" * 300 + ".csv", "new/" + "x" * 300 + "/o.csv", "deep/" * 1000 + "o.csv"])
def test_a_name_that_is_too_long_takes_one_short_line(name):
    with pytest.raises(lmk.LmkError, match=r"^.{,80}: this name is too long.{,60}$"):
        write_atomically(Path(name), b"")
    with pytest.raises(lmk.LmkError, match="too long"), claim(name, overwrite=False):
        pass
    assert files() == {}


def photos_with_points(folder, *names):
    Path(folder).mkdir(exist_ok=True)
    for name in names:
        Image.new("L", (9, 9)).save(Path(folder, name))
    images = [Path(folder, name) for name in names]
    return lmk.Annotations(images, [[[1.0, 2.0], [5.0, 7.0]]] * len(names))


@pytest.mark.parametrize("output", ["out", "out/data.yaml"])
def test_a_second_export_reads_back_without_the_first_and_loses_nothing(output):
    first = photos_with_points("in", "a.png", "b.png", "c.png")
    lmk.write_annotations(lmk.Annotations(first.images, first.points, [[0, 0, 6, 8]] * 3), output)
    Path("out/notes.csv").write_text("mine")
    before = {path.name: path.read_bytes() for path in Path("out").rglob("*.*")}
    assert said_by(lambda: lmk.write_annotations(photos_with_points("in", "a.png", "b.jpg"), output))

    again = lmk.read_annotations(output)
    assert [image.name for image in again.images] == ["a.png", "b.jpg"] and again.boxes is None
    now = {path.name: path.read_bytes() for path in Path("out").rglob("*.*")}
    gone = before.keys() - now.keys()
    assert {"b.png", "c.png"} < gone and all(now[f"{name}.1.bak"] == before[name] for name in gone)
    assert now["notes.csv"] == b"mine"


def test_labels_beside_a_persons_own_photos_stay_and_are_named():
    data = photos_with_points("mine", "a.png", "b.png")
    lmk.write_annotations(data, "mine")
    (message,) = said_by(lambda: lmk.write_annotations(data[:1], "mine"))
    assert "b.pts is no part of this output" in message and len(lmk.read_annotations("mine")) == 2
