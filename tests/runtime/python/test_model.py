import copy
import gc
import json
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image

import lmk
import lmk_runtime
from lmk_runtime import LmkError, UnsupportedError, core
from lmk_runtime import model as model_module
from lmk_runtime.paths import BUNDLED
from tests.support.samples import ROOT

STORED = ROOT / "tests/pipeline/stored_models"
BOX = [165, 110, 360, 320]
BOXES = np.float32([BOX, [150, 120, 370, 310], [175.5, 100.25, 350, 330]])
FIELDS = "points", "boxes", "scores", "expected_errors"


def assert_close(found, expected, tolerance=0.05):
    for name in FIELDS:
        ours, theirs = getattr(found, name), np.asarray(getattr(expected, name))
        assert (type(ours), ours.dtype, ours.shape) == (np.ndarray, np.float32, theirs.shape)
        np.testing.assert_allclose(ours, theirs, atol=tolerance / 5 if name == "scores" else tolerance, err_msg=name)


def rewritten(file, change):
    """The file's bytes, after a change to its description."""
    content = file.read_bytes()
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:end])
    document = json.loads(header["__metadata__"]["lmk"])
    change(document)
    text = json.dumps(header | {"__metadata__": {"lmk": json.dumps(document)}}).encode()
    return len(text).to_bytes(8, "little") + text + content[end:]


@pytest.mark.parametrize("name", ["face68", "face68-fast"])
def test_bundled_models_agree_with_the_tensor_ops(name, portrait, pair, reference):
    ours, theirs = lmk_runtime.load(name), reference(name)
    assert (ours.scheme, ours.origin, ours.terms) == (theirs.scheme, theirs.origin, theirs.terms)
    assert_close(*ours.predict(portrait, BOXES), *theirs.predict(portrait, BOXES), tolerance=0.1)
    (found,) = ours.predict(pair, min_size=50)
    assert len(found.points) == 2
    assert_close(found, *theirs.predict(pair, min_size=50), tolerance=0.1)


@pytest.mark.parametrize("name", ["v1-linear", "v1-sparse", "v1-interpolated", "v1-doubt", "v1-likeness"])
def test_stored_cascades_predict_what_they_did(name):
    expected = json.loads((STORED / "predictions.json").read_text())
    (found,) = lmk_runtime.load(STORED / f"{name}.safetensors").predict(STORED / "face.png", expected["box"])
    np.testing.assert_allclose(found.points[0], expected[name], atol=0.05)
    np.testing.assert_allclose(found.expected_errors[0], expected.get(f"{name} errors", np.nan), atol=0.05)


def test_what_needs_torch_has_an_error_of_its_own(fast, portrait):
    for name in "v1-pruning", "v1-hybrid":
        with pytest.raises(UnsupportedError, match=name):
            lmk_runtime.load(STORED / f"{name}.safetensors")
    with pytest.raises(UnsupportedError, match="yunet"):
        fast.predict(portrait, locator="yunet")


def test_a_model_without_a_locator_takes_the_whole_image_or_asks_for_boxes(tmp_path, reference):
    with pytest.raises(LmkError, match="pass boxes"):
        lmk_runtime.load(STORED / "v1-linear.safetensors").predict(STORED / "face.png")
    whole = rewritten(STORED / "v1-linear.safetensors", lambda document: document["structure"].update(whole_image=True))
    (tmp_path / "model.safetensors").write_bytes(whole)
    picture = np.asarray(Image.open(STORED / "face.png"))[10:-10, 20:-20]
    assert_close(*lmk_runtime.load(tmp_path).predict(picture), *reference(tmp_path).predict(picture))


def test_every_form_of_an_image_gives_the_same_points(fast, portrait, portrait_file):
    (expected,) = fast.predict(portrait, BOX)
    forms = [
        portrait_file,
        Image.fromarray(portrait),
        np.dstack([portrait, np.full_like(portrait[..., 0], 255)]),
        np.asfortranarray(portrait),
        portrait[::-1, ::-1].copy()[::-1, ::-1],
        portrait / 255,
        portrait.astype(">u2") * 257,
        torch.tensor(portrait).permute(2, 0, 1),
    ]
    for found in fast.predict(forms, [BOX] * len(forms)):
        assert_close(found, expected)
    for found in fast.predict([portrait[..., ::-1].copy(), portrait_file, forms[1]], [BOX] * 3, bgr=True):
        assert_close(found, expected)
    grey = portrait[..., 1]
    assert_close(*fast.predict(grey, BOX), *fast.predict(np.dstack([grey] * 3), BOX))


@pytest.mark.parametrize(
    ("boxes", "box_format"),
    [
        ((165, 110, 360, 320), "xyxy"),
        (np.array([[165, 110, 195, 210]]), "xywh"),
        (torch.tensor([262.5, 215, 195, 210], requires_grad=True), "cxcywh"),
        ([torch.tensor([110, 165, 320, 360], dtype=torch.bfloat16)], "yxyx"),
    ],
)
def test_every_form_of_a_box_gives_the_same_points(fast, portrait, boxes, box_format):
    (found,) = fast.predict(portrait, boxes, box_format=box_format)
    assert found.boxes.tolist() == [BOX]
    assert_close(found, *fast.predict(portrait, BOX), tolerance=0)


@pytest.mark.parametrize("box", [BOX, np.array(BOX), np.float32([BOX]), [-40.5, 110, 360, 700], [9, 9, 9.5, 10]])
def test_the_shortcut_for_one_box_is_the_general_way(fast, portrait, box):
    for image in portrait, portrait.copy(), portrait[::-1, ::-1, ::-1]:
        for bgr in False, True:
            assert_close(*fast.predict(image, box, bgr=bgr), *fast.predict([image], [box], bgr=bgr), tolerance=0)
    assert (
        len(fast.predict(portrait, [BOX] * 4)[0].points)
        == len(fast.predict(portrait, np.array([BOX] * 4))[0].boxes)
        == 4
    )


@pytest.mark.parametrize("held", [1, 1 << 30])
def test_a_batch_is_its_images_one_by_one(fast, portrait, pair, held, monkeypatch):
    monkeypatch.setattr(model_module, "_DECODED_BYTES", held)
    images, boxes = [portrait, pair, pair, portrait], [BOXES, [], BOXES[:2] / 2, BOX]
    found = fast.predict(iter(images), boxes)
    assert [len(each.points) for each in found] == [3, 0, 2, 1]
    for each, image, rows in zip(found, images, boxes, strict=True):
        assert_close(each, *fast.predict(image, rows), tolerance=1e-3)
    stacked = fast.predict(np.stack([portrait] * 3), BOXES)
    np.testing.assert_allclose(np.concatenate([each.points for each in stacked]), found[0].points, atol=1e-3)
    assert fast.predict([]) == fast.predict([], []) == []


def test_a_batch_may_be_split_among_threads(fast, portrait):
    def in_threads(work, count):
        with ThreadPoolExecutor(count) as pool:
            list(pool.map(work, range(count), range(1, count + 1)))

    images, starts = [core.view(portrait)] * 3, fast.predict(portrait, BOXES)[0].points + np.float32([4, -3])
    for given in None, starts:
        together = model_module.fit(fast, images, None, BOXES, given)
        assert_close(model_module.fit(fast, images, None, BOXES, given, in_threads), together, tolerance=1e-3)


def test_the_options_of_a_search(fast, pair):
    (both,) = fast.predict(pair, max_count=10**30)
    (best,) = fast.predict(pair, max_count=np.int64(1))
    np.testing.assert_array_equal(best.points, both.points[:1])
    (large,) = fast.predict(pair, min_size=80)
    assert len(large.points) == 1 and large.boxes[0, 2] < 256
    assert fast.predict(pair, min_size=1e300)[0].points.shape == (0, 68, 2)


def test_a_crowd_is_not_cut_to_the_first_buffer(fast, pair):
    options = core.pack_options(model_module.Search(None, 0.5, None, None))
    assert_close(model_module.find(fast, core.view(pair), options, capacity=1), *fast.predict(pair), tolerance=0)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"boxes": [1, 2, 3]}, r"\(3,\)"),
        ({"boxes": [9, 9, 1, 20]}, "box 0"),
        ({"boxes": [BOX, [0, 0, np.nan, 5]]}, "box 1"),
        ({"boxes": "face"}, "numbers"),
        ({"boxes": BOX, "box_format": "ltrb"}, "ltrb"),
        ({"images": [np.ones((9, 9))] * 2, "boxes": [BOX]}, "2 images"),
        ({"images": "absent.jpg"}, "absent.jpg"),
        ({"images": np.zeros((0, 9, 3), np.uint8)}, r"\(0, 9, 3\)"),
        ({"images": np.broadcast_to(np.uint8(0), (1, 1 << 32, 3))}, "limit"),
        ({"images": None}, "NoneType"),
        ({"min_size": 3}, "min_size"),
        ({"threshold": "high"}, "threshold"),
        ({"max_count": 0}, "max_count"),
        ({"locator": "mtcnn"}, "mtcnn"),
    ],
)
def test_a_mistake_is_named(fast, portrait, arguments, named):
    with pytest.raises(lmk.LmkError, match=named):
        fast.predict(**{"images": portrait} | arguments)


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: b"",
        lambda file: b"\x89PNG" * 100,
        lambda file: file.read_bytes()[:-100],
        lambda file: rewritten(file, lambda document: document.update(checksum=1)),
        lambda file: rewritten(file, lambda document: document["scheme"].update(mirror_pairs=[[0, 9]])),
        lambda file: rewritten(file, lambda document: document.pop("origin")),
    ],
)
def test_a_damaged_file_is_named_in_one_line(damage, tmp_path):
    (tmp_path / "ä b.safetensors").write_bytes(damage(STORED / "v1-linear.safetensors"))
    with pytest.raises(LmkError, match=r"ä b\.safetensors: [^\n]+\Z") as caught:
        lmk_runtime.load(tmp_path / "ä b.safetensors")
    assert not isinstance(caught.value, UnsupportedError)


def test_a_newer_format_is_refused_with_both_versions():
    with pytest.raises(LmkError, match=r"\b77\b.*\b\d\b"):
        lmk_runtime.Model(rewritten(STORED / "v1-linear.safetensors", lambda each: each.update(format_version=77)))


def test_a_file_comes_before_a_bundled_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(STORED / "v1-linear.safetensors", "face68")
    assert len(lmk_runtime.load("face68").scheme) == 3
    with pytest.raises(LmkError, match="face68, face68-fast"):
        lmk_runtime.load("face86")


def test_copies_and_results_outlive_the_model(portrait):
    model = lmk_runtime.Model((BUNDLED / "face68-fast.safetensors").read_bytes())
    (expected,), copies = model.predict(portrait, BOX), [copy.copy(model), pickle.loads(pickle.dumps(model))]
    del model
    gc.collect()
    for each in copies:
        assert_close(*each.predict(portrait, BOX), expected, tolerance=0)


def test_threads_share_a_model(fast, portrait, pair):
    images = [pair, portrait] * 3
    with ThreadPoolExecutor(3) as pool:
        for (found,), expected in zip(pool.map(fast.predict, images), fast.predict(images), strict=True):
            assert_close(found, expected, tolerance=0)
