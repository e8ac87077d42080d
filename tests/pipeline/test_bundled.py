"""The bundled models, on matplotlib's public-domain portrait and on real faces."""

import numpy as np
import pytest
import torch
from matplotlib import cbook
from PIL import Image

import lmk
from lmk.datasets.face_sets import ThreeHundredW
from lmk_runtime.paths import BUNDLED

PORTRAIT = Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)).copy()
NAMES = "face68", "face68-fast", "face68-open"


@pytest.fixture(scope="module", params=NAMES)
def bundled(request):
    return lmk.load(request.param, "cpu")


def test_their_files_are_small_and_state_their_terms():
    for name, most in zip(NAMES, (12e6, 3e6, 12e6), strict=True):
        assert (BUNDLED / f"{name}.safetensors").stat().st_size < most
        terms, is_open = lmk.load(name, "cpu").terms, name == "face68-open"
        assert terms.startswith("For any use") == is_open and ("research only" in terms) != is_open


def test_the_portrait_and_its_mirror_image_agree(bundled):
    one, other = bundled.predict([PORTRAIT, PORTRAIT.transpose(Image.Transpose.FLIP_LEFT_RIGHT)])
    assert len(one.points) == len(other.points) == 1 and one.scores[0] > 0.9
    back = other.points[:, bundled.scheme.mirror_order()] * torch.tensor([-1, 1]) + torch.tensor([511, 0])
    assert (one.points - back).norm(dim=2).mean() < 3.5  # the eyes' outer corners are 115 pixels apart


def test_a_face_that_fills_a_small_crop_is_found_and_her_coat_is_none(bundled):
    small, coat = PORTRAIT.resize((48, 48), box=(165, 125, 365, 325)), PORTRAIT.crop((0, 370, 512, 600))
    assert [len(each.points) for each in bundled.predict([small, coat])] == [1, 0]


def test_a_covered_mouth_is_doubted(bundled):
    (plain,), covered = bundled.predict(PORTRAIT), np.array(PORTRAIT)
    covered[250:305, 215:315] = 120
    (found,) = bundled.predict(covered, plain.boxes)
    assert found.expected_errors[0, 48:].mean() > 1.5 * plain.expected_errors[0, 48:].mean()


def test_a_still_face_is_held_still(bundled):
    noise = np.random.default_rng(0).normal(0, 4, (24, PORTRAIT.height, PORTRAIT.width, 1))
    frames = (np.asarray(PORTRAIT) + noise).clip(0, 255).astype(np.uint8)

    def jitter(tracker):
        return torch.cat([tracker.update(frame).points for frame in frames])[4:].diff(dim=0).norm(dim=2).mean()

    assert jitter(lmk.Tracker(bundled)) < jitter(lmk.Tracker(bundled, smoothing=0)) / 8


def test_their_errors_on_300w(data_root):
    data = ThreeHundredW("300w", str(data_root), None).test_splits()["full"]
    accurate, fast, shippable = (lmk.evaluate(lmk.load(name, "cpu"), data).mean_error for name in NAMES)
    assert accurate <= 0.034 and fast <= 0.036 and shippable <= 0.053


def test_a_covered_eye_is_hidden_and_has_no_openness(bundled):
    (plain,), covered = bundled.predict(PORTRAIT), np.array(PORTRAIT)
    x, y = plain.points[0, 36:42].mean(0).int().tolist()
    covered[y - 30 : y + 30, x - 40 : x + 32] = 120
    (found,) = bundled.predict(covered, plain.boxes)
    assert plain.visibility[0, 27:].mean() > 0.8 and found.visibility[0, 48:].mean() > 0.8
    assert lmk.eye_openness(found.points, found.visibility)[0].isnan().tolist() == [True, False]
