import warnings

import numpy as np
import pytest
import torch
from PIL import Image

import lmk
from lmk.cli.main import main
from lmk.errors import LmkWarning
from lmk.workflows.train.screening import screened
from tests.support.specimens import specimens


def upside_down(data, rows=slice(None)):
    data = data[:]
    data.points[rows, :, 1] = 111 - data.points[rows, :, 1]
    return data


def told(data, splits=None):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", LmkWarning)
        return screened(data, splits or {}, True), [str(each.message) for each in caught]


def test_doubtful_specimens_are_left_out_and_named_and_no_label_changes():
    data = specimens(40, 0)
    data.points[3], data.points[7, [0, 2]] = data.points[3].flip(0), data.points[7, [2, 0]]
    data.points[11, 4] += 300
    given, (kept, said) = data.points.clone(), told(data)
    assert kept.points.equal(given[[row for row in range(40) if row not in (3, 7, 11)]]) and data.points.equal(given)
    assert {line.split(",")[0] for line in said if "it is left out" in line} == {f"instance {n}" for n in (3, 7, 11)}


def test_a_specimen_from_its_other_side_stays_in():
    data = upside_down(specimens(20, 0), [4])
    data.images[4] = data.images[4][::-1]
    assert told(data)[0].points.equal(data.points)


@pytest.mark.parametrize(("count", "free"), [(5, False), (20, False), (20, True)])
def test_labels_that_fit_only_upside_down_stop_training_with_the_cure(count, free):
    data = specimens(count, 0, free)
    assert len(told(data)[0]) == count
    with pytest.raises(lmk.LmkError, match=r"training set: .* only upside down.* data\.y_up=true"):
        lmk.train(upside_down(data))


def test_so_do_the_labels_of_one_file_among_several_or_of_the_test_set():
    with pytest.raises(lmk.LmkError, match="only upside down"):
        told(upside_down(specimens(24, 0), slice(16, None)))
    with pytest.raises(lmk.LmkError, match=r"test set: .* only upside down"):
        told(specimens(10, 0), {"test": upside_down(specimens(10, 1))})


def test_and_converting_such_a_table_to_a_format_that_says_which_way_y_points(tmp_path, capsys):
    data = specimens(8, 0)
    rows = [",".join(["image", *(f"{axis}{k + 1}" for k in range(data.points.shape[1]) for axis in "xy")])]
    for number, (image, points) in enumerate(zip(data.images, upside_down(data).points, strict=True)):
        Image.fromarray(image).save(tmp_path / f"{number}.png")
        rows.append(",".join([f"{number}.png", *map(str, points.flatten().tolist())]))
    (tmp_path / "a.csv").write_text("\n".join(rows))
    command = ["convert", str(tmp_path / "a.csv"), str(tmp_path / "a.json")]
    assert main(command) != 0 and "--y-up" in capsys.readouterr().err and not (tmp_path / "a.json").exists()
    assert main([*command, "--y-up"]) == 0
    assert (lmk.read_annotations(tmp_path / "a.json").points - data.points).abs().max() < 1.01


def test_a_fixed_background_where_flipped_points_would_fall_is_no_evidence():
    rng = np.random.default_rng(0)
    images = [
        np.vstack([rng.integers(0, 255, (56, 112), np.uint8), specimens(1, 0).images[0][28:84]]) for _ in range(20)
    ]
    points = specimens(20, 0).points * 0.02 + specimens(1, 0).points - torch.tensor([0, 28])
    assert len(told(lmk.Annotations(images, points))[0]) == 20


def test_a_given_test_set_with_copies_of_training_photos_is_named():
    data, test = specimens(10, 0), specimens(10, 1)
    test.images[2], test.points[2] = data.images[5].copy(), data.points[5]
    assert [line for line in told(data, {"test": test})[1] if "training has the same pictures" in line]


def test_the_wings_table_needs_y_up(data_root):
    table = data_root / "wings/csv-example.csv"
    assert len(told(lmk.read_annotations(table, y_up=True))[0]) == 58
    with pytest.raises(lmk.LmkError, match="only upside down"):
        told(lmk.read_annotations(table))


@pytest.mark.parametrize(
    "path",
    ["ceph/train", "bioid", "profiles", "trilobites/train.tps", "mouse/train"]
    + [f"{name}/CollectedData_{part}.csv" for name in ("flies", "mirror_mouse") for part in ("train", "test")],
)
def test_the_public_sets_lose_nothing(data_root, path):
    data = lmk.read_annotations(data_root / path)
    assert len(told(data)[0]) == len(data)
