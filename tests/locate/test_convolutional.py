import copy
import math

import numpy as np
import pytest
import torch
from matplotlib import cbook
from PIL import Image

import lmk
import lmk_runtime
from lmk.augment.photometric import Photometric
from lmk.features.constants import WHITE
from lmk.geometry import (
    affine,
    bounding_boxes,
    box_iou,
    boxes_at,
    compose,
    fit_similarity,
    roll_of,
    scale_of,
    transform,
)
from lmk.io.images import to_tensor
from lmk.locate.convolutional.learner import NetworkLearner
from lmk.locate.convolutional.locator import padded, window_places, window_poses
from lmk.locate.convolutional.scenes import SceneSampler
from lmk.locate.scanning import Proposals, propose_in_core
from lmk.training.batching import Batcher
from lmk.training.descent import Step
from lmk.training.examples import Examples
from lmk.training.run import Run
from recipes.faces.backgrounds import Backgrounds, TileSampler
from tests.support.samples import collage, rolled

CPU = torch.device("cpu")


def proposals(locator, image, smallest, turns=1):
    return Proposals(*(each[0] for each in locator.propose(image[None], smallest, turns, None)))


@pytest.fixture(scope="module")
def trained(neural_model):
    return neural_model


@pytest.mark.parametrize("degrees", [-13, 30, -45])
def test_it_learns_where_instances_are_and_how_they_are_rolled(trained, new_faces, degrees):
    image, points, _ = collage(new_faces, [(0, 60, 110, 1), (1, 200, 130, 1.5)], (420, 420))
    image, points = rolled(image, points, degrees)
    truth, proposed = (
        fit_similarity(trained.method.mean, points),
        proposals(trained.locator, to_tensor(image), 32).poses,
    )
    near = box_iou(boxes_at(truth), boxes_at(proposed)) > 0.6
    errors = (roll_of(truth)[:, None] - roll_of(proposed)).abs().where(near, math.pi).amin(1)
    # So brief a training ends differently on each processor, and may misjudge one face.
    assert errors.max() < math.radians(35) and errors.mean() < math.radians(20)
    (found,) = trained.predict(image)
    assert len(found.points) == 2
    assert (found.points[:, None] - points).norm(dim=3).mean(2).amin(0).max() < 2
    if degrees == -13:  # which leaves both nearly upright
        torch.testing.assert_close(trained.predict(image, found.boxes)[0].points, found.points, atol=0.02, rtol=0)


@pytest.mark.parametrize("size", [(300, 480), (701, 139), (15, 200)])
def test_the_core_proposes_what_the_tensor_ops_do(trained, new_faces, size):
    image = to_tensor(collage(new_faces, [(0, 5, 9, 1), (1, 260, 90, 1.5), (2, 30, 600, 0.5)], size)[0]).rot90(
        1, [1, 2]
    )
    found, expected = propose_in_core(trained.locator, image, 30, 4), proposals(trained.locator, image, 30, 4)
    assert (len(expected.scores) >= 2) == (size[0] > 15)
    torch.testing.assert_close(found, expected, atol=0.3, rtol=0)  # activations may round the other way


def test_a_reframed_locator_has_each_point_where_the_other_convention_does(trained, new_faces):
    image, point, shift = to_tensor(new_faces.images[0]), torch.tensor([[[0.3, -0.1]]]), torch.tensor([0.1, 0.2])
    reframed = trained.locator.reframed(2, shift).reframed(0.7, shift)
    before, after = (proposals(each, image, 40).poses[:1] for each in (trained.locator, reframed))
    torch.testing.assert_close(transform(after, 0.7 * (2 * point + shift) + shift), transform(before, point))


def test_a_weak_proposal_lowers_the_odds_of_its_score(trained, new_faces):
    image = collage(new_faces, [(0, 60, 20, 1)], (160, 400))[0]  # too wide for the whole image to be tried
    doubtful = copy.deepcopy(trained)
    scores = []
    for doubt in 4, 1:
        doubtful.locator.refinement.bias[0] -= doubt
        doubtful.locator.thresholds[1:] -= doubt
        assert proposals(doubtful.locator, to_tensor(image), 40).scores[0] < 3.5
        scores.append(float(doubtful.predict(image, min_size=40, threshold=0, max_count=1)[0].scores.logit()))
    assert scores[0] - scores[1] == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("lenience", [0, 8])
def test_a_stored_lenience_decides_what_the_later_levels_propose(trained, new_faces, lenience, tmp_path):
    image, model = to_tensor(collage(new_faces, [(0, 60, 60, 2)], (420, 420))[0]), copy.deepcopy(trained)
    model.locator.lenience, model.locator.thresholds[0] = lenience, 16
    model.save(tmp_path / "model.safetensors")
    locator = lmk.load(tmp_path / "model.safetensors", "cpu").locator
    counts = len(propose_in_core(locator, image, 16, 1)[1]), len(proposals(locator, image, 16).scores)
    assert [count > 0 for count in counts] == [lenience > 0] * 2


@pytest.mark.parametrize("lenience", [-1, 9, "high"])
def test_both_readers_refuse_a_wrong_lenience(trained, lenience, tmp_path):
    model = copy.deepcopy(trained)
    model.locator.lenience = lenience
    model.save(tmp_path / "model.safetensors")
    for load in lmk.load, lmk_runtime.load:
        with pytest.raises(lmk.LmkError, match="damaged"):
            load(tmp_path / "model.safetensors")


@pytest.mark.parametrize("kernels", ["", "torch"])
def test_a_weak_proposal_does_not_hide_a_face_that_fills_its_picture(kernels, monkeypatch):
    monkeypatch.setenv("LMK_KERNELS", kernels)
    model, photo = lmk.load("face68-open", "cpu"), Image.open(cbook.get_sample_data("grace_hopper.jpg"))
    crop = photo.crop(bounding_boxes(model.predict(photo)[0].points)[0].tolist())
    model.locator.refinement.bias[0] -= 30
    model.locator.thresholds[1:] -= 35
    assert len(proposals(model.locator, to_tensor(crop), 16).scores) > 0
    assert len(model.predict(crop)[0].points) == 1


def test_quantized_networks_match_ignore_exposure_and_scan_the_windows_that_they_name():
    generator = torch.Generator().manual_seed(0)
    learner = NetworkLearner([(4, 2, 16), (3, 2, 16), (3, 2, 16), (3, 1, 32)], 0.2, generator, CPU)
    windows = torch.rand(24, 32, 32, generator=generator)
    with torch.no_grad():
        learner.learn([Step(1, [windows], [torch.ones(12, 4)])] * 12, Batcher())
        network, expected = learner.quantized(windows), learner(windows)
    assert expected[..., 0].std() > 0.3
    torch.testing.assert_close(network(windows * WHITE), expected, atol=0.1, rtol=0)
    torch.testing.assert_close(network((0.6 + windows / 5) * WHITE), expected, atol=0.1, rtol=0)
    other = NetworkLearner([(4, 2, 16), (3, 2, 16), (3, 2, 16), (3, 1, 32)], 0.2, generator, CPU)
    with torch.no_grad():
        other.start_from(network)
        torch.testing.assert_close(other(windows), expected, atol=0.1, rtol=0)

    picture = (torch.rand(1, 45, 61, generator=generator) * WHITE).round()
    places = transform(window_poses(torch.tensor([[5, 3]]), 0), window_places(32)[None])[0].floor().long()
    window = picture[0, places[:, 1].clamp(max=44), places[:, 0]].view(1, 32, 32)
    torch.testing.assert_close(network(padded(picture))[0, 5, 3], network(window)[0, 0, 0], atol=0.01, rtol=0)


def test_a_negative_is_no_labelled_instance_and_no_upright_stranger():
    boxes, generator = torch.tensor([[150.0, 150, 250, 250], [50, 150, 150, 250]]), torch.Generator().manual_seed(0)
    ramp = torch.linspace(0, 1, 400).expand(1, 400, 400)
    examples = Examples([ramp] * 2, boxes, torch.full((2, 1, 2), 200.0), torch.zeros(2).long(), None, torch.ones(2))
    sampler = SceneSampler(examples, torch.tensor([0]), Photometric(0, 0, 0, 0), Run(CPU, 0, 1e9))
    scenes, index = sampler.backgrounds(16, generator), torch.arange(4000) % 16
    uniform = torch.rand(len(index), 3, generator=generator)
    poses = affine(20 + 80 * uniform[:, 0], 128 * uniform[:, 1:])
    wrong, frames = sampler.holds_nothing(scenes, index, poses), compose(scenes.frames[index], poses)
    overlaps = box_iou(boxes_at(frames) * 100 + 200, boxes)
    assert (overlaps.amax(0) > 0.5).all() and overlaps[wrong].max() < 0.251 and wrong.float().mean() > 0.3
    assert frames[wrong & (frames[:, 0, 0] > 0), :, 2].abs().max() < 0.5

    plain = (index >= 8) & (uniform[:, 1:] - 0.5).abs().amax(1).lt(0.3)  # with no clutter, and inside the scene
    middles = scenes.windows(index[plain], poses[plain], generator)[:, 15:17, 15:17].mean((1, 2))
    np.testing.assert_allclose(middles, (frames[plain, 0, 2] * 100 + 200) / 399, atol=0.01)


def test_a_negative_from_another_photo_keeps_off_its_boxes():
    """The boxed square is white, and all else black."""
    photo, generator = torch.zeros(1, 300, 400), torch.Generator().manual_seed(0)
    photo[:, 100:180, 150:230] = 1
    boxes, black = torch.tensor([[149.5, 99.5, 229.5, 179.5]]), [torch.zeros(1, 300, 400)]
    examples = Examples(black, boxes, torch.full((1, 1, 2), 150.0), torch.zeros(1).long(), None, torch.ones(1))
    others = Backgrounds([photo], torch.tensor([[400, 300]]), [boxes], torch.ones(1))
    sampler = TileSampler(others, examples, torch.tensor([0]), Photometric(0, 0, 0, 0), Run(CPU, 0, 1e9), 1e9)
    scenes, index = sampler.backgrounds(32, generator), torch.arange(3000) % 24
    poses = affine(80 * torch.ones(len(index)), 128 * torch.rand(len(index), 2, generator=generator))
    wrong, white = sampler.holds_nothing(scenes, index, poses), scenes.windows(index, poses, generator)[:, 6:26, 6:26]
    is_framed = (white.mean((1, 2)) > 0.6) & (scale_of(compose(scenes.frames[index], poses)) > 0.5)
    assert is_framed.sum() > 20 and not wrong[is_framed].any() and wrong.float().mean() > 0.3
