import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import lmk
import lmk_runtime

STORED = Path(__file__).parent / "stored_models"
OLDER = sorted(path for path in STORED.rglob("*.safetensors") if path.parent.name != "v3")


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def edit(path, change):
    with safetensors.safe_open(path, "pt") as file:
        document = json.loads(file.metadata()["lmk"])
    change(document)
    path.write_bytes(safetensors.torch.save(safetensors.torch.load(path.read_bytes()), {"lmk": json.dumps(document)}))


@pytest.mark.parametrize("name", sorted(file.stem for file in STORED.glob("*.safetensors")))
def test_files_of_every_format_version_still_predict_what_they_did(name):
    expected = json.loads((STORED / "predictions.json").read_text())
    model = lmk.load(STORED / f"{name}.safetensors", "cpu")
    assert model.scheme.names == ("left_eye_outer", "right_eye_outer", "nose_top")
    (found,) = model.predict(STORED / "face.png", expected["box"])
    np.testing.assert_allclose(found.points[0], expected[name], atol=0.01)
    np.testing.assert_allclose(found.expected_errors[0], expected.get(f"{name} errors", np.nan), atol=0.01)
    if name == "v1-hybrid":
        (found,) = model.predict(STORED / "face.png", threshold=0, max_count=1)
        np.testing.assert_allclose(found.boxes[0], expected["v1-hybrid found"], atol=0.05)


@pytest.mark.parametrize("kernels", ["", "torch"])
def test_a_file_of_version_2_still_finds_what_it_did(kernels, monkeypatch):
    monkeypatch.setenv("LMK_KERNELS", kernels)
    expected = json.loads((STORED / "v2" / "predictions.json").read_text())
    model = lmk.load(STORED / "v2" / "convolutional.safetensors", "cpu")
    (found,) = model.predict(STORED / "face.png", max_count=1)
    np.testing.assert_allclose(found.boxes[0], expected["box"], atol=0.05)
    np.testing.assert_allclose(found.points[0], expected["points"], atol=0.05)


@pytest.mark.parametrize("name", ["lined-up", "deep-any-pose"])
def test_files_with_a_pose_search_still_find_what_they_did(name):
    folder = STORED / "specimens"
    (found,) = lmk.load(folder / f"{name}.safetensors", "cpu").predict(folder / "specimen.png", rotation="any")
    np.testing.assert_allclose(found.points, json.loads((folder / "predictions.json").read_text())[name], atol=0.1)


@pytest.mark.parametrize("name", ["lined-up", "chain", "visibility", "unet"])
def test_files_of_version_3_still_find_what_they_did(name):
    path, case = STORED / f"v3/{name}.safetensors", json.loads((STORED / "v3/predictions.json").read_text())[name]
    needs_pytorch = name in ("chain", "lined-up")  # whose specimen is turned
    for model in lmk.load(path, "cpu"), *([] if needs_pytorch else [lmk_runtime.load(path)]):
        (found,) = model.predict(STORED / case["image"], case["boxes"])
        for field, expected in case["found"].items():
            np.testing.assert_allclose(getattr(found, field), expected, atol=0.05, rtol=0.02 * (field != "points"))


@pytest.mark.parametrize("path", OLDER, ids=lambda path: path.stem)
def test_an_older_file_is_saved_again_with_todays_names_and_the_same_points(path, tmp_path):
    model, image = lmk.load(path, "cpu"), STORED / "face.png"
    model.save(tmp_path)
    content = (tmp_path / "model.safetensors").read_bytes()
    assert not re.search(rb"judge|sites|doubt|structure", content[8 : 8 + int.from_bytes(content[:8], "little")])
    before, after = (vars(each.predict(image, [30, 30, 100, 100])[0]) for each in (model, lmk.load(tmp_path, "cpu")))
    torch.testing.assert_close(after, before, atol=0, rtol=0, equal_nan=True)


def test_a_part_of_an_unknown_type_is_named(saved):
    edit(saved, lambda document: document["parts"].insert(0, {"type": "sonar"}))
    with pytest.raises(lmk.LmkError, match=r"'sonar'.*upgrade lmk"):
        lmk.load(saved)


def test_a_newer_format_is_refused_with_both_versions(saved):
    edit(saved, lambda document: document.update(format_version=7))
    with pytest.raises(lmk.LmkError, match=r"version 7.*up to 3"):
        lmk.load(saved)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[:-9] + bytes([content[-9] ^ 1]) + content[-8:],
        lambda content: content.replace(b"parts", b"ports"),
        lambda content: safetensors.torch.save({"weight": torch.ones(1)}),
    ],
)
def test_a_damaged_file_is_named_in_one_line(saved, damage):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(lmk.LmkError, match=r"model\.safetensors: [^\n]*\Z"):
        lmk.load(saved)


@pytest.mark.parametrize(
    "change",
    [
        lambda cascade: cascade["crop"].update(size=1 << 20),
        lambda cascade: cascade["crop"].update(size=100),
        lambda cascade: cascade["stages"][0].update(level=40),
        lambda cascade: cascade["stages"][0].update(patch="wide"),
        lambda cascade: cascade["stages"][0].update(head="linear"),
        lambda cascade: cascade["stages"].append(cascade["stages"][0]),
        lambda cascade: cascade["stages"].clear(),
    ],
)
def test_an_impossible_structure_is_refused(saved, change):
    edit(saved, lambda document: change(document["parts"][-1]))
    with pytest.raises(lmk.LmkError, match="damaged"):
        lmk.load(saved)


@pytest.mark.parametrize(
    "change",
    [
        lambda pruner: pruner.update(window=7),
        lambda pruner: pruner.update(window=127),
        lambda pruner: pruner.update(span=512),
        lambda pruner: pruner.update(keep=1 << 30),
        lambda pruner: pruner.update(levels=[60, 12]),
        lambda pruner: pruner["crop"].update(size=32),
        lambda pruner: pruner["fusions"].pop(),
        lambda pruner: pruner["classifiers"][0]["edges"].reverse(),
        lambda pruner: pruner["classifiers"][1].update(patches=[12, 24]),
    ],
)
def test_a_pruner_that_would_read_out_of_bounds_is_refused(pruning_model, tmp_path, change):
    pruning_model.save(tmp_path)
    edit(tmp_path / "model.safetensors", lambda document: change(document["parts"][0]))
    with pytest.raises(lmk.LmkError, match="damaged"):
        lmk.load(tmp_path)


def test_a_failed_write_leaves_the_old_file_whole(model, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "old.safetensors"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(lmk.LmkError, match="No space"):
        model.save(path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")
