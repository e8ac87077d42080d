"""Training face478's mesh: from 70 control points, as its cascade places them, to 478 vertices in 3-D."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lmk.geometry import fit_similarity, invert, scale_of, transform
from lmk.regression.mesh import OUTPUTS, Mesh
from lmk.regression.neural.mlp import OFFSET_GAIN, Linear, QuantizedLinear
from lmk.regression.neural.shampoo import Shampoo
from lmk.training.descent import Step, adamw, descend, lr_schedule
from lmk.training.run import Run
from lmk_runtime.faces import face68_of_478
from recipes.faces.head_model import CHIN, JAW
from recipes.faces.mesh_labels import IRISES, ORDER
from recipes.faces.mesh_poses import PosedMeshes

_REACH, _NOISE = 8, 0.008  # control points to a vertex, and the error in box sides that its weights allow for
_CAUTION = 0.3  # more, with its distance from them: extrapolating to the forehead would enlarge their errors
_WIDTH, _COMPONENTS = 256, 80
_CHUNKS, _CHUNK, _FOR_AXES = 50, 2000, 4  # of samples; the first few give the weights and the components
_EPOCHS, _BATCH, _RATE = 24, 512, 0.004
_FEATURE_WEIGHT, _DEPTH_WEIGHT, _LOGIT_WEIGHT = 4.0, 0.5, 0.002  # beside a cheek's place, in the loss
_FEATURE_REACH = 0.04  # box sides, from the points of the eyes and lips
_LEAST_YAW, _MOST_YAW, _PITCH = 0.35, 1.7, 0.25  # radians, of the turned heads; the last is a deviation
_OUTLINE_DOUBT = 0.035  # box sides, by which a profile's far jaw may lie elsewhere


class _Samples(NamedTuple):
    """Each in the frame of its ``placed`` points."""

    vertices: Tensor  # (n, 478, 3)
    control: Tensor  # (n, 70, 2)
    placed: Tensor  # the same with a cascade's errors
    logits: Tensor  # (n, 478)


def train_mesh(meshes: PosedMeshes, control: Tensor, order: Tensor, mean: Tensor, errors: Tensor, run: Run) -> Mesh:
    """A vertex follows its control points wherever they are placed, since a cascade has already averaged its doubts.

    Args:
        control: ``(N, 70, 2)``, of the meshes.
        order: each vertex's twin.
        mean: the cascade's.
        errors: ``(M, 70, 2)``, that it makes on new faces, in box sides.
    """
    generator = run.generator()
    chunks = (_samples(meshes, control, order, mean, errors, generator) for _ in range(_CHUNKS))
    first = [next(chunks) for _ in range(_FOR_AXES)]
    tables, loss_weights = _tables(meshes, _Samples(*map(torch.cat, zip(*first, strict=True))), mean)

    def wanted(samples: _Samples) -> Tensor:
        blended = (samples.control[:, tables["neighbours"]] * tables["weights"][..., None]).sum(2)
        outputs = samples.vertices[..., :2] - blended, samples.vertices[..., 2:], samples.logits[..., None]
        return (torch.cat(outputs, 2) * loss_weights).flatten(1)

    usual = (outputs := torch.cat(list(map(wanted, first)))).mean(0, keepdim=True)
    variances, axes = torch.linalg.eigh((outputs - usual).T.cov())
    axes, gain = axes[:, -_COMPONENTS:], float(variances[-_COMPONENTS:].mean().sqrt())
    pairs = [(each.placed, (wanted(each) - usual) @ axes / gain) for part in (first, chunks) for each in part]
    placed, components = map(torch.cat, zip(*pairs, strict=True))
    layers = _trained(((placed - mean) * OFFSET_GAIN).flatten(1), components, generator, run)
    weights = [*((layer.weight.detach(), layer.bias.detach()) for layer in layers)]
    # The components are brought to one size, or 8 bits would lose the small ones beside the large.
    sizes, unweighted = components.std(0).sqrt(), 1 / loss_weights.flatten()
    weights[-1] = weights[-1][0] / sizes, weights[-1][1] / sizes
    weights.append((sizes[:, None] * gain * axes.T * unweighted, usual * unweighted))
    return Mesh([QuantizedLinear.of(*each) for each in weights], **tables)


def _samples(
    meshes: PosedMeshes, control: Tensor, order: Tensor, mean: Tensor, errors: Tensor, generator: torch.Generator
) -> _Samples:
    """Half are as MediaPipe saw them, and half are turned. Every other one is mirrored."""
    seen = torch.randint(len(control), [_CHUNK // 2], generator=generator)
    shares, sides = torch.rand(2, len(seen), generator=generator)
    yaws = (_LEAST_YAW + shares * (_MOST_YAW - _LEAST_YAW)) * (sides - 0.5).sign()
    vertices, points = meshes.turned(yaws, _PITCH * torch.randn(len(yaws), generator=generator), generator)
    is_far = ((torch.arange(70) - CHIN) * yaws[:, None] > 0) & (torch.arange(70) < JAW)
    doubts = is_far * (_OUTLINE_DOUBT * shares * scale_of(fit_similarity(mean, points)))[:, None]
    own, shared = torch.randn(2, *points.shape, generator=generator)
    points = points + doubts[..., None] * (own / 3 + shared[:, :1])
    vertices, points = torch.cat([meshes.vertices[seen], vertices]), torch.cat([control[seen], points])
    vertices[::2], points[::2] = vertices[::2, order], points[::2, ORDER]
    vertices[::2, :, 0] *= -1
    points[::2, :, 0] *= -1

    amounts = torch.rand(_CHUNK, generator=generator) * torch.cat([torch.ones(len(seen)), 1 + 1.5 * shares])
    moves = errors[torch.randint(len(errors), [_CHUNK], generator=generator)] * amounts[:, None, None]
    placed = points + moves @ fit_similarity(mean, points)[..., :2].mT
    to_frame, depths = invert(fit_similarity(mean, placed)), vertices[..., 2:]
    depths = (depths - depths.mean(1, keepdim=True)) * scale_of(to_frame)[:, None, None]
    framed = torch.cat([transform(to_frame, vertices[..., :2]), depths], 2)
    return _Samples(framed, transform(to_frame, points), transform(to_frame, placed), meshes.in_sight(vertices))


def _tables(meshes: PosedMeshes, samples: _Samples, mean: Tensor) -> tuple[dict[str, Tensor], Tensor]:
    """A mesh's, with weights by ridge regression; and the ``(478, 4)`` weights of its outputs in the loss."""
    vertices = meshes.mean[:, :2]
    control = torch.cat([torch.from_numpy(face68_of_478(vertices.numpy())), vertices[IRISES]])
    distances = torch.cdist(vertices, control) / scale_of(fit_similarity(mean, control[None]))
    near, neighbours = distances.topk(_REACH, largest=False)
    arms = (samples.control[:, neighbours] - samples.vertices[:, :, None, :2]).permute(1, 2, 0, 3).flatten(2)
    squares = arms @ arms.mT / arms.shape[2] + (_NOISE + _CAUTION * near[:, :1, None]) ** 2 * torch.eye(_REACH)
    weights, shares = torch.linalg.solve(squares, torch.ones(len(squares), _REACH)), (near + 0.01) ** -3
    tables = {"mean": mean.clone(), "nearest": distances.argmin(0), "neighbours": neighbours}
    tables |= {"weights": weights / weights.sum(1, keepdim=True), "shares": shares / shares.sum(1, keepdim=True)}
    place = 1 + (_FEATURE_WEIGHT - 1) * (distances[:, 36:].amin(1) < _FEATURE_REACH)
    rest = torch.tensor([_DEPTH_WEIGHT, _LOGIT_WEIGHT]).expand(len(place), OUTPUTS - 2)
    return tables | {"error_gains": torch.ones(len(place))}, torch.column_stack([place, place, rest])


def _trained(offsets: Tensor, components: Tensor, generator: torch.Generator, run: Run) -> list[Linear]:
    widths = offsets.shape[1], _WIDTH, _WIDTH, _COMPONENTS
    layers = [Linear(torch.randn(shape, generator=generator) / math.sqrt(shape[0])) for shape in pairwise(widths)]
    network = nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])
    biases = adamw([{"params": [layer.bias for layer in layers]}], _RATE, 0.0, run.device)
    optimizers = [biases, Shampoo([layer.weight for layer in layers], _RATE, 0.01)]
    order = torch.cat([torch.randperm(len(offsets), generator=generator) for _ in range(_EPOCHS)]).split(_BATCH)

    def steps() -> Iterator[Step]:
        for number, rows in enumerate(order, 1):
            yield Step(lr_schedule(number / (len(order) + 1), 0.05), [offsets[rows]], [components[rows]])

    def loss(outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs - targets).norm(dim=1).mean()

    descend("training the mesh", network, loss, optimizers, steps(), run.batcher, run.distributed)
    return layers
