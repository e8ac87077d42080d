import itertools
import random

import pytest
import torch
from scipy.sparse.csgraph import minimum_spanning_tree

from lmk.pruning.descriptors import Hog
from lmk.pruning.pruner import DEFORMATION_UNIT, Candidates, StructureClassifier
from lmk.pruning.structured_svm import CandidateBatch, Risk
from lmk.pruning.tree import Tree, infer, infer_reference

COUNT, CANDIDATES = 3, 3


def random_problem(landmarks):
    """A random tree, weights of both signs, and a third of the candidates masked."""
    rng, generator = random.Random(landmarks), torch.Generator().manual_seed(landmarks)
    order = rng.sample(range(landmarks), landmarks)
    tree = Tree(tuple((order[at], rng.choice(order[:at])) for at in range(landmarks - 1, 0, -1)))
    unary = torch.randn(COUNT, landmarks, CANDIDATES, generator=generator)
    unary[unary < unary.amax(2, keepdim=True).clamp(max=-0.4)] = -torch.inf
    positions = torch.randn(COUNT, landmarks, CANDIDATES, 2, generator=generator)
    return tree, unary, positions, torch.randn(landmarks - 1, 4, generator=generator)


def every_score(tree, unary, positions, weights):
    scores = {}
    for choice in itertools.product(range(CANDIDATES), repeat=len(unary)):
        scores[choice] = sum(float(unary[k, c]) for k, c in enumerate(choice))
        for (child, parent), weight in zip(tree.edges, weights, strict=True):
            dx, dy = (positions[child, choice[child]] - positions[parent, choice[parent]]).tolist()
            scores[choice] += float(weight @ torch.tensor([dx, dy, dx * dx, dy * dy]))
    return scores


@pytest.mark.parametrize("landmarks", [1, 2, 4, 5, 6])
@pytest.mark.parametrize("kernels", ["", "torch"])
def test_dynamic_programming_equals_brute_force(landmarks, device, kernels, monkeypatch):
    monkeypatch.setenv("LMK_KERNELS", kernels)
    tree, *tensors = random_problem(landmarks)
    choice, marginals = infer(tree, *(tensor.to(device) for tensor in tensors), marginals=True)
    for n in range(COUNT):
        scores = every_score(tree, tensors[0][n], tensors[1][n], tensors[2])
        assert tuple(choice[n].tolist()) == max(scores, key=scores.get)
        for k, c in itertools.product(range(landmarks), range(CANDIDATES)):
            expected = max(score for shape, score in scores.items() if shape[k] == c)
            assert float(marginals[n, k, c]) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("landmarks", "resident"), [(2, 1e9), (5, 1e9), (5, 0)])  # the last reads a temporary file
def test_the_loss_augmented_risk_equals_brute_force(landmarks, resident):
    tree, mask, positions, deformation = random_problem(landmarks)
    generator, pixels = torch.Generator().manual_seed(0), (positions * 3).long()
    described = torch.randn(COUNT, landmarks, CANDIDATES, 128, generator=generator)
    texture = torch.randn(landmarks, 128, generator=generator) / 20
    deviations = torch.rand(mask.shape, generator=generator).masked_fill(mask.isinf(), torch.inf)
    classifier = StructureClassifier(Hog((16,)), tree, 0, 1, torch.zeros(landmarks, 2), 0 * texture, 0 * deformation)
    batch = CandidateBatch(Candidates(pixels, mask, pixels[..., 0, 0]), described, deviations)
    risk = Risk(classifier, [batch], resident)

    expected = 0
    for n in range(COUNT):
        unary = (described[n] * texture[:, None]).sum(2).masked_fill(mask[n].isinf(), -torch.inf)
        scores = every_score(tree, unary, pixels[n] / DEFORMATION_UNIT, deformation)
        losses = {shape: 10 * float(deviations[n, range(landmarks), shape].mean()) for shape in scores}
        nearest = min(losses, key=losses.get)
        worst = max(scores[shape] + losses[shape] for shape in scores if scores[shape] > -torch.inf)
        expected += (worst - scores[nearest] - losses[nearest]) / COUNT

    weights = torch.cat([texture.flatten(), deformation.flatten()])
    value, slope = risk(weights)
    assert float(value) == pytest.approx(expected, abs=1e-4)
    for step in torch.randn(10, len(weights), generator=generator) / 10:
        assert risk(weights + step)[0] >= value + slope @ step - 1e-4


def test_the_learned_tree_is_the_minimum_spanning_tree():
    shapes = torch.randn(30, 8, 2, generator=torch.Generator().manual_seed(0)).cumsum(1)[:, [3, 0, 7, 5, 1, 6, 2, 4]]
    expected = minimum_spanning_tree((shapes[:, :, None] - shapes[:, None]).var(0).sum(2).numpy()).nonzero()
    assert set(map(frozenset, Tree.learn(shapes).edges)) == set(map(frozenset, zip(*expected, strict=True)))


def test_the_fused_kernel_equals_the_tensor_ops_past_one_vector():
    generator = torch.Generator().manual_seed(0)
    inputs = [torch.randn(shape, generator=generator) for shape in [(30, 3, 37), (30, 3, 37, 2), (2, 4)]]
    for marginals in False, True:
        found, expected = (each(Tree(((2, 1), (1, 0))), *inputs, marginals) for each in (infer, infer_reference))
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-5)
