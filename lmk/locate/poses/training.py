"""Training the pose search: each stage learns from the wrong poses that the stages before it let through."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lmk.annotations.photos import rows_by_image
from lmk.augment.clutter import clutter
from lmk.augment.photometric import grainy
from lmk.augment.transfers import upload
from lmk.features.constants import WHITE
from lmk.features.crops import grey_of
from lmk.geometry import box_side, compose, farthest_points, invert, is_mirrored, scale_of, turned, with_mirror
from lmk.locate.poses.locator import PoseSearch
from lmk.locate.poses.procrustes import Superimposition, pose_distances
from lmk.locate.poses.stages import PATCHES, Freedom, ImagePyramid, PoseStage
from lmk.progress import Progress
from lmk.training.examples import Examples
from lmk.training.run import Run, Tensors

_POINTS = 5, 8, 12  # of each stage
_JITTER = (0.1, 0.32, 0.18), (0.08, 0.22, 0.14), (0.04, 0.11, 0.07)  # each stage's shift, radians and log size
_WRONG = 0.17  # a pose that lies further than this from every labelled one
_MOST_IMAGES, _LEAST_PYRAMIDS = 48, 12
_PYRAMIDS_SHARE = 0.15  # of the memory
_TRIED, _ON_SPECIMEN = 5, 0.4  # wrong poses tried for each that is kept, and the share of them that lie on a specimen
_CLUTTERED, _CLUTTER_SIDE, _CLUTTER_SIZE = 24, 256, 64  # pictures, their side, and the usual size of a pose in them
_CHANCES, _SAFE = 32, 0.7  # poses of each picture that reach the last stage; a share of a poor specimen's logit
_UNTRIED = 2.5  # logits that chance gains in a photo, where a thousand times as many poses are tried
_RIDGE, _WEIGHT_DECAY, _ITERATIONS = 0.3, 1e-4, 40

_Scene = tuple[ImagePyramid, torch.Size, Tensor]  # an image, its shape, and its specimens' frames


def train_pose_search(
    examples: Examples, poses: Superimposition, rows: Tensor, samples: int, run: Run, name: str = "poses"
) -> PoseSearch:
    """From the images of these rows, with about so many right poses and so many wrong ones for each stage."""
    freedom, generator = _freedom(examples, poses), run.generator()
    search = PoseSearch(upload(poses.mean, run.device), freedom, [])

    def fit() -> Tensors:
        wanted = set(rows.tolist())
        groups = [each for each in rows_by_image(examples.images) if each[0] in wanted]
        groups = [groups[number] for number in torch.randperm(len(groups), generator=generator)[:_MOST_IMAGES].tolist()]
        scenes = []
        for number in range(max(len(groups), min(_LEAST_PYRAMIDS, 2 * len(groups)))):
            group = torch.tensor(groups[number % len(groups)])
            image, truth = next(examples.decoded(group[:1])), poses.frames[group]
            if number % 3 == 2:
                amount, grain = torch.rand([], generator=generator), torch.randn(image.shape[1:], generator=generator)
                image = grainy(grey_of(image[None]) / WHITE, amount, grain).clamp(0, 1)
            fill = int(torch.randint(WHITE, [], generator=generator)) if (number + number // len(groups)) % 2 else None
            scenes.append((ImagePyramid.of(image, float(scale_of(truth).min()), run.device, fill), image.shape, truth))
            if sum(level.nbytes for each, *_ in scenes for level in each.levels) > _PYRAMIDS_SHARE * run.memory:
                break
        pictures = clutter(_CLUTTERED, _CLUTTER_SIDE, generator)[:, None]
        empty = [ImagePyramid.of(each, _CLUTTER_SIZE, run.device) for each in pictures]
        for number in range(len(PATCHES)):
            run.observer(Progress("training the pose search", number, len(PATCHES)))
            search.stages.append(_fit_stage(search, scenes, empty, max(samples // len(scenes), 8), generator))
        _allow_for_chance(search, scenes, empty, generator)
        run.observer(Progress("training the pose search", len(PATCHES), len(PATCHES)))
        return search.state_dict()

    with run.computing():
        return PoseSearch.build(search.describe(), run.checkpointed(name, generator, fit))


def draw_jitter(count: int, stage: int, generator: torch.Generator) -> Tensor:
    """``(n, 2, 3)``: errors of pose, in object units, such as this stage meets."""
    x, y, roll, size = torch.rand(4, count, generator=generator) * 2 - 1
    return _similarities(x, y, roll, size, *_JITTER[stage])


def _freedom(examples: Examples, poses: Superimposition) -> Freedom:
    sizes, strayed = scale_of(poses.frames), float(poses.rolls.abs().max())
    pixels, shares = ((float(each.min()), float(each.max())) for each in (sizes, sizes / box_side(examples.boxes)))
    roll_range = math.pi if strayed > math.pi / 4 else strayed + math.pi / 8
    mirrored, symmetric = bool(is_mirrored(poses.frames).any()), poses.twins is not None
    return Freedom(poses.usual_roll, roll_range, pixels, shares, mirrored, symmetric)


def _fit_stage(
    search: PoseSearch,
    scenes: list[_Scene],
    empty: list[ImagePyramid],
    count: int,
    generator: torch.Generator,
) -> PoseStage:
    number, device = len(search.stages), search.shape.device
    points, right, wrong, corrections = upload(_sampling_points(search.shape.cpu(), number), device), [], [], []
    for image, (_, height, width), truth in scenes:
        jitter = draw_jitter(count, number, generator)
        frames = upload(compose(truth[torch.arange(count) % len(truth)], jitter), device)
        right.append(image.describe(frames, points, PATCHES[number]))
        corrections.append(invert(jitter))
        frames = _wrong_poses(search, image, (width, height), truth, count, generator)
        wrong.append(image.describe(frames, points, PATCHES[number]))
    for image in empty:
        frames = _false_finds(search, image, max(count * len(scenes) // (2 * len(empty)), 4), generator)
        wrong.append(image.describe(frames, points, PATCHES[number]))
    back, inputs = upload(torch.cat(corrections), device), torch.cat(right)
    targets = torch.cat([back[:, 0, :1] - 1, back[:, 1, :1], back[..., 2]], 1)
    centred = inputs - inputs.mean(0)
    covariance = centred.T @ centred
    covariance.diagonal().add_(_RIDGE * covariance.diagonal().mean() + 1e-6)
    regressor = torch.linalg.solve(covariance, centred.T @ targets)
    classifier, bias = _logistic_regression(inputs, torch.cat(wrong))
    biases = torch.cat([bias, targets.mean(0) - inputs.mean(0) @ regressor])
    return PoseStage(PATCHES[number], points, torch.cat([classifier[:, None], regressor], 1), biases)


def _sampling_points(shape: Tensor, stage: int) -> Tensor:
    """Landmarks and the places between them, which cover a body whose landmarks all lie at its ends."""
    some = shape[farthest_points(shape, 16)]
    between = torch.cat([some[:, None].lerp(some, share).flatten(0, 1) for share in (0.25, 0.5)])
    return between[farthest_points(between, _POINTS[stage])] * (1 if stage else 0.75)


def _similarities(x: Tensor, y: Tensor, roll: Tensor, size: Tensor, shift: float, turn: float, zoom: float) -> Tensor:
    """From ``(n,)`` values between -1 and 1, and their ranges."""
    return turned(roll * turn, (size * zoom).exp(), torch.stack([x, y], 1) * shift)


def _wrong_poses(
    search: PoseSearch,
    image: ImagePyramid,
    sides: tuple[int, int],
    truth: Tensor,
    count: int,
    generator: torch.Generator,
) -> Tensor:
    """Hard negative mining, among poses anywhere and poses on a specimen that are turned, mirrored or misplaced."""
    tried, device = count * (_TRIED if search.stages else 2), search.shape.device
    draws = torch.rand(8, tried, generator=generator)
    near = draws[4] < _ON_SPECIMEN
    x, y, roll, size = draws[:4] * 2 - 1
    halves = near & (draws[5] < 0.5)  # an outline often looks alike after half a turn, or in a mirror
    roll, size = torch.where(halves, roll.round() + roll / 12, roll), torch.where(halves, size / 6, size)
    moves = _similarities(x * (1 - 0.7 * halves), y * (1 - 0.7 * halves), roll, size, 0.3, math.pi, 0.85)
    moves = with_mirror(moves, (draws[6] < 0.5) & (not search.freedom.symmetric))
    frames = compose(truth[torch.arange(tried) % len(truth)], moves)
    anywhere = torch.rand(tried, 2, generator=generator) * torch.tensor(sides)
    frames[..., 2] = torch.where(near[:, None], frames[..., 2], anywhere)
    frames, truth, logits = upload(frames, device), upload(truth, device), upload(draws[7], device)
    for number in range(len(search.stages)):
        frames, logits = search.stages[number](image, frames)
    wrong = pose_distances(search.shape, frames, truth).amin(1) > _WRONG
    return frames[wrong][logits[wrong].argsort(descending=True)[:count]]


def _allow_for_chance(
    search: PoseSearch, scenes: list[_Scene], empty: list[ImagePyramid], generator: torch.Generator
) -> None:
    """Among so many poses, some match a plain object by chance. Lower the logits as far as is safe."""
    last, device = len(PATCHES) - 1, search.shape.device
    false = [search.advance(last, image, _false_finds(search, image, _CHANCES, generator)).logits for image in empty]
    true = [search.advance(last, image, upload(truth, device)).logits for image, _, truth in scenes]
    chance, poor = torch.cat(false).max() + _UNTRIED, torch.cat(true).quantile(0.25)
    search.get_buffer(f"stages.{last}.bias")[0] -= chance.minimum(_SAFE * poor).clamp(min=0)


def _false_finds(search: PoseSearch, image: ImagePyramid, count: int, generator: torch.Generator) -> Tensor:
    """The poses in a picture of clutter that the stages so far like best."""
    x, y, roll, size = torch.rand(4, count * _TRIED ** len(search.stages), generator=generator) * 2 - 1
    frames = _CLUTTER_SIZE * _similarities(x, y, roll, size, _CLUTTER_SIDE / _CLUTTER_SIZE / 2, math.pi, 0.4)
    frames[..., 2] += _CLUTTER_SIDE / 2
    frames = upload(frames, search.shape.device)
    for stage in search.stages:
        frames = stage(image, frames).best(len(frames) // _TRIED).frames
    return frames


def _logistic_regression(right: Tensor, wrong: Tensor) -> tuple[Tensor, Tensor]:
    """A weight for each feature, and a bias."""
    from scipy.optimize import minimize  # torch's optimisers take seconds to import

    inputs = torch.cat([right, wrong])
    signs, centre = torch.cat([right.new_ones(len(right)), -wrong.new_ones(len(wrong))]), inputs.mean(0)
    inputs -= centre

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        weights = upload(torch.from_numpy(values).float(), inputs.device)
        margins = signs * (inputs @ weights[:-1] + weights[-1])
        slopes = -signs * (-margins).sigmoid() / len(signs)
        loss = functional.softplus(-margins).mean(0, True) + _WEIGHT_DECAY / 2 * weights[:-1].square().sum()
        both = torch.cat([loss, slopes @ inputs + _WEIGHT_DECAY * weights[:-1], slopes.sum(0, True)]).cpu().double()
        return float(both[0]), both[1:].numpy()

    start, limits = np.zeros(inputs.shape[1] + 1), {"maxiter": _ITERATIONS}
    found = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=limits).x
    weights = upload(torch.from_numpy(found).float(), inputs.device)
    return weights[:-1], weights[-1:] - centre @ weights[:-1]
