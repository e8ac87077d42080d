import numpy as np
import pytest
import torch
from PIL import Image

import lmk
from tests.support.samples import custom_set


@pytest.fixture
def study(tmp_path):
    """Ten specimens, whose y counts from the bottom of an image 20 high. Specimen 1's point lies at (1, 17)."""
    (tmp_path / "photos").mkdir()
    for row in range(10):
        Image.new("L", (30, 20)).save(tmp_path / "photos" / f"Käfer {row}.png")
    records = (f"LM=2\n{row} 2\n20 9\nIMAGE=C:\\photos\\Käfer {row}.png\nID=s{row}\n" for row in range(10))
    (tmp_path / "all.tps").write_text("".join(records), encoding="utf-8")
    return tmp_path / "all.tps"


def numbers(data):
    return data.points[:, 0, 0].long().tolist()


def test_absent_images_are_refused_with_the_cure_or_skipped(study):
    for row in 0, 7:
        (study.parent / "photos" / f"Käfer {row}.png").unlink()
    with pytest.raises(lmk.LmkError, match=r"Käfer 0.png \(and 1 more\).*data.skip_absent=true"):
        lmk.read_annotations(study)
    with pytest.warns(UserWarning, match="skipped 2 of 10"):
        data = lmk.read_annotations(study, skip_absent=True)
    assert numbers(data) == [1, 2, 3, 4, 5, 6, 8, 9] and data.points[0, 0].tolist() == [1, 17]
    assert numbers(lmk.read_annotations(study, exclude=["Käfer 0", "Käfer 7"])) == numbers(data)
    for image in data.images:
        image.unlink()
    with pytest.raises(lmk.LmkError, match="none of the images is there"):
        lmk.read_annotations(study, skip_absent=True)


@pytest.mark.parametrize(
    "name", ["Käfer 3.png", "käfer 3", "Ka\u0308fer 3.PNG", "photos/Käfer 3.png", "photos\\Käfer 3"]
)
def test_a_specimen_is_left_out_however_its_name_is_typed(study, name):
    assert numbers(lmk.read_annotations(study, exclude=name)) == [0, 1, 2, 4, 5, 6, 7, 8, 9]


def test_ids_and_paths_name_specimens_and_a_misspelt_name_is_refused(study):
    with pytest.warns(UserWarning, match="Käfer 2.png, whose ID is s2"):
        data = lmk.read_annotations(study, exclude=["s2", lmk.read_annotations(study).images[9]])
    assert numbers(data) == [0, 1, 3, 4, 5, 6, 7, 8]
    with pytest.raises(lmk.LmkError, match=r"no specimen is named Kafer 3.png \(is it Käfer 3.png\?\)"):
        lmk.read_annotations(study, exclude=["Kafer 3.png"])


def test_an_excluded_specimen_cannot_stop_the_reading(study):
    study.write_text(study.read_text("utf-8").replace("LM=2\n4 2\n", "LM=1\n"), "utf-8")
    (study.parent / "photos" / "Käfer 5.png").write_text("no image")
    assert len(lmk.read_annotations(study, exclude=["Käfer 4.png", "Käfer 5.png"])) == 8


def test_an_excluded_name_may_be_in_either_split(study):
    data = lmk.read_annotations(study)
    paths = {"train": study.with_name("a.csv"), "test": study.with_name("b.csv")}
    lmk.write_annotations(data[:6], paths["train"])
    lmk.write_annotations(data[6:], paths["test"])
    source = custom_set(**paths, exclude=["Käfer 1", "Käfer 8"])
    assert numbers(source.training_split()) == [0, 2, 3, 4, 5] and numbers(source.test_splits()["test"]) == [6, 7, 9]
    with pytest.raises(lmk.LmkError, match="named Käfer 11"):
        custom_set(**paths, exclude="Käfer 11").training_split()
    with pytest.raises(lmk.LmkError, match="named Käfer 1 "):
        custom_set(test=paths["test"], exclude="Käfer 1").test_splits()


def test_the_held_out_share_is_pythons(study):
    source, (train, test) = (
        custom_set(train=study, test_share=0.3, seed=4),
        lmk.read_annotations(study).split(0.3, seed=4),
    )
    assert (numbers(source.training_split()), numbers(source.test_splits()["test"])) == (numbers(train), numbers(test))
    assert len(test) == 3 and sorted(numbers(train) + numbers(test)) == list(range(10))
    for keys in {"test_share": 20}, {"test_share": 0.2, "test": study}:
        with pytest.raises(lmk.LmkError, match="test_share"):
            custom_set(train=study, **keys)


def test_a_split_keeps_photos_whole_and_survives_changes_to_the_set():
    def tested(names, folder="here", seed=0):
        data = lmk.Annotations([f"{folder}/{name}" for name in names], torch.zeros(len(names), 1, 2))
        train, test = ({image.partition("/")[2] for image in part.images} for part in data.split(0.2, seed=seed))
        assert not train & test
        return test

    names = [f"{number}.jpg" for number in range(50)]
    first = tested(names)
    assert len(first) == 10 and first == tested(names * 2) == tested(names[::-1], "moved") != tested(names, seed=1)
    assert len(first ^ tested(names[1:])) <= 2
    arrays = lmk.Annotations(list(np.zeros((3, 4, 4))), torch.zeros(3, 1, 2))
    assert [len(part) for share in (0.01, 0.99) for part in arrays.split(share)] == [2, 1, 1, 2]
