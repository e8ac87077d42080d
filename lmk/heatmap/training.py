"""Training the heat map network. While the backbone is frozen, each view passes it once."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from lmk.augment.image_cache import ImageCache
from lmk.augment.photometric import Photometric
from lmk.augment.renderer import Renderer
from lmk.augment.transfers import upload
from lmk.backend import eigh, fast_products
from lmk.errors import warn
from lmk.features.constants import WHITE
from lmk.features.framing import Crop
from lmk.geometry import box_side
from lmk.heatmap.backbone import Backbone
from lmk.heatmap.context import Context, train_context
from lmk.heatmap.finetuning import GPU_STEPS, finetune_backbone
from lmk.heatmap.hypercolumns import Hypercolumns
from lmk.heatmap.network import OUTPUTS, HeatmapNetwork, head_of
from lmk.heatmap.pretrained import NotDownloaded
from lmk.heatmap.settings import HeatmapSettings
from lmk.heatmap.shape_prior import ShapePrior
from lmk.heatmap.transformer import Transformer, pretrained_transformer
from lmk.heatmap.views import warped
from lmk.progress import Progress
from lmk.training.descent import Step, adamw, descend, lr_schedule
from lmk.training.examples import Examples
from lmk.training.folds import Folds
from lmk.training.initial_shapes import draw_frames
from lmk.training.run import Run, Tensors, under

_RADIUS_PIXELS, _RADIUS_SHARES = 13, (0.023, 0.1)  # a peak's radius, within these shares of the specimen's size
_LONE_POINT = 0.3  # box sides: the size of a specimen whose landmarks tell none
_PEAK_DEVIATION, _VOTING_RANGE = 0.5, 1.5  # radii
_SPREADS = 0.25, 0.5, 1.0  # radii, of the places that are drawn around landmarks
_NEAR_SHARE, _USUAL_SHARE = 0.65, 0.1  # of the places: at the landmarks, and where other instances have theirs
_DIMENSIONS = 64, 64, 96, 64, 64, 64, 64  # kept of each source
_TOKEN_DIMENSIONS, _MOST_TOKENS = 224, 26  # kept; along a side
_CONTEXT_SHARE = 0.3  # its steps, beside the head's
_PROJECTION_VIEWS = 24
_GREY_NOISE, _CONTRAST = 0.015, 0.15
_MOST_SIDE = 2.2  # resolutions
_FIRST_SHARE = 0.3  # of the steps, without the validation fold
_WARM_UP = 0.08
_OFFSET_WEIGHT, _ERROR_WEIGHT = 2.0, 0.1
_INITIAL_OUTPUTS = -4.0, 0.0, 0.0, -1.5
_RANDOM_ROWS = 8192  # noise and dropout are drawn once, since drawing them costs more than a step
_SAMPLES_SHARE, _TOKENS_SHARE, _CROPS_SHARE = 0.2, 0.1, 0.15  # of the memory


class _Samples(NamedTuple):
    inputs: Tensor  # (V, P, D) float16
    places: Tensor  # (V, P, 2)
    shapes: Tensor  # (V, K, 2), NaN where a landmark is hidden
    rows: Tensor  # (V,), on the CPU: each view's instance
    tokens: Tensor  # (T, G, G, C) float16, of as many of the first views as there is room for


def specimen_size(examples: Examples) -> float:
    """In box units. The mean shape's would be too small for specimens that face every way."""
    size = float((examples.shapes.amax(1) - examples.shapes.amin(1)).amax(1).median())
    return size if examples.shapes.shape[1] > 1 and size > 0.01 else _LONE_POINT


def train_heatmaps(
    examples: Examples, crop: Crop, backbone: Backbone, settings: HeatmapSettings, folds: int, run: Run
) -> tuple[HeatmapNetwork, HeatmapNetwork]:
    """A network that has not seen the validation fold, and the final one, which went on from it with all instances."""
    generator, size = run.generator(), specimen_size(examples)
    views = min(settings.views, settings.views_per_image * len(examples.boxes))
    settings = replace(settings, views=views, steps=max(settings.steps * views // settings.views, 10))
    trained_on = Folds.draw(examples, folds, generator).training
    pixel = max(1 / float(box_side(examples.boxes).median()), crop.extent / crop.size)
    radius = min(max(_RADIUS_PIXELS * pixel, _RADIUS_SHARES[0] * size), _RADIUS_SHARES[1] * size)
    radius = max(radius, _RADIUS_PIXELS / 4 * pixel)
    side = 16 * math.ceil(settings.resolution * min(crop.extent / size, _MOST_SIDE) / 16)
    network = HeatmapNetwork(backbone.to(run.device), crop, side, radius, {})

    def fit() -> Tensors:
        network.transformer = _transformer(settings.transformer, min(side // 16, _MOST_TOKENS), run)
        samples = _collect(network, replace(examples, object_size=size), settings, generator, run)
        landmarks, views = len(examples.mean), torch.arange(len(samples.rows))
        trained = nn.ModuleDict(
            {"head": _initial_head(samples.inputs.shape[2], settings.width, landmarks, generator, run.device)}
        )
        if network.transformer is not None:
            trained["context"] = context = Context.initial(samples.tokens.shape[3], landmarks, generator, run.device)

        def cycle(views: Tensor, steps: range) -> Tensors:
            _optimise(trained["head"], samples, views, steps, settings, generator, run)
            if len(with_tokens := views[views < len(samples.tokens)]):
                shapes, count = samples.shapes * (2 * radius / crop.extent), math.ceil(_CONTEXT_SHARE * len(steps))
                train_context(context, samples.tokens, shapes, with_tokens, count, generator, run)
            instances = len(samples.rows[views].unique())
            trained["prior"] = ShapePrior.learn(samples.shapes[upload(views, run.device)] * radius, instances, size)
            return {name: each.clone() for name, each in trained.state_dict().items()}

        first = round(_FIRST_SHARE * settings.steps)
        early = cycle(views[torch.isin(samples.rows, trained_on)], range(first))
        frozen = {name: each for name, each in network.state_dict().items() if not name.startswith("backbone.")}
        return frozen | cycle(views, range(first, settings.steps)) | {f"early.{name}": early[name] for name in early}

    with run.computing():
        tensors = run.checkpointed("heatmaps", generator, fit)
    both = tensors | under("early.", tensors), tensors
    first, final = (HeatmapNetwork(backbone, crop, side, radius, each) for each in both)
    if not (steps := settings.finetuning_steps):
        if steps == 0 or run.device.type != "cuda":
            return first, final
        steps = GPU_STEPS

    def tune(network: HeatmapNetwork, rows: Tensor, steps: int) -> Tensors:
        source = _Views(network, replace(examples, object_size=size), settings, generator, run)
        numbers = torch.isin(source.rows, rows).nonzero()[:, 0]
        return finetune_backbone(network, partial(source.any_of, numbers), _loss, steps, run)

    plans = {"early": (first, trained_on, math.ceil(_FIRST_SHARE * steps))}
    plans["final"] = final, torch.arange(len(examples.boxes)), steps
    with run.computing():
        tuned = [run.checkpointed(f"backbone-{name}", generator, partial(tune, *plan)) for name, plan in plans.items()]
    first, final = (HeatmapNetwork.build(network.describe(), each) for each in tuned)
    return first, final


def _transformer(source: str | None, tokens: int, run: Run) -> Transformer | None:
    try:
        return pretrained_transformer(source, tokens).to(run.device) if source else None
    except NotDownloaded as error:
        warn(f"{error}. It goes on without that network, which matters where specimens differ much")
        return None


class _Views:
    """The first views are the instances as they are. The others are augmented, and take the instances in turn."""

    def __init__(
        self,
        network: HeatmapNetwork,
        examples: Examples,
        settings: HeatmapSettings,
        generator: torch.Generator,
        run: Run,
    ) -> None:
        self._network, self._examples, self._settings, self._generator = network, examples, settings, generator
        everyone, views = torch.arange(len(examples.boxes)), max(settings.views, len(examples.boxes))
        boxes, room = upload(examples.boxes, run.device), _CROPS_SHARE * run.memory
        cache = ImageCache(crop := network.crop, examples.decoded(everyone), boxes, everyone, 1, room, run.observer)
        self._renderer = Renderer(cache, crop.extent, crop.size, Photometric(0, settings.gamma, _GREY_NOISE, 0))
        self._frames = draw_frames(
            examples, examples.size, settings.jitter, torch.ones(views), generator, scatter=False
        )
        affordable = int(_SAMPLES_SHARE * run.memory / (2 * (sum(_DIMENSIONS) + _TOKEN_DIMENSIONS) * views))
        self.places_each, self.rows = max(min(settings.samples, affordable), 16), torch.arange(views) % len(everyone)
        self._known = examples.labelled(examples.shapes).isfinite()

    def __getitem__(self, number: int) -> tuple[Tensor, Tensor, Tensor]:
        """Its pixels, places in it, and its shape, with NaN for a hidden landmark."""
        examples, crop, generator = self._examples, self._network.crop, self._generator
        (turn, row), order = divmod(number, len(examples.boxes)), examples.mirror_order
        rows, frame = self.rows[number, None], self._frames[number, None]
        pixels, shape, known = self._renderer.cache[rows][0], examples.shapes[row], self._known[row]
        if order is not None and (turn + row) % 2 and turn:
            frame, shape, known = frame * torch.tensor([[-1], [1]]), shape[order], known[order]
        if turn:
            geometry, shape = warped(crop, frame, shape, self._settings.elastic_deformation * examples.size, generator)
            grey = self._renderer.render(rows, geometry, crop.to_pixels(shape)[None], generator)[0]
            grey *= 1 + _CONTRAST * (2 * float(torch.rand([], generator=generator)) - 1)
            pixels = (grey.clamp(0, 1) * WHITE).to(torch.int16)
        places = _places(shape, examples.shapes, self._network.radius, crop.extent, self.places_each, generator)
        return pixels, upload(places, pixels.device), upload(shape.where(known, torch.nan), pixels.device)

    def any_of(self, numbers: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self[int(numbers[torch.randint(len(numbers), [], generator=self._generator)])]


def _collect(
    network: HeatmapNetwork, examples: Examples, settings: HeatmapSettings, generator: torch.Generator, run: Run
) -> _Samples:
    """What the backbone makes of every view. It also gives the network its projections."""
    source, device = _Views(network, examples, settings, generator, run), run.device
    views, places_each, rows = len(source.rows), source.places_each, source.rows

    def view(number: int) -> tuple[Hypercolumns, Tensor, Tensor]:
        pixels, places, shape = source[number]
        with fast_products(device):
            return network.see(pixels), places, shape

    numbers = torch.randperm(views, generator=generator)
    if network.transformer is not None:
        with fast_products(device):
            tokens = [network.transformer(source[number][0]) for number in numbers[:_PROJECTION_VIEWS].tolist()]
        _add_projection(network, "tokens", torch.cat(tokens).flatten(0, 1).float(), _TOKEN_DIMENSIONS)
    first = [view(number) for number in numbers[:_PROJECTION_VIEWS].tolist()]
    for number, values in enumerate(zip(*(seen.at(at) for seen, at, _ in first), strict=True)):
        _add_projection(network, number, torch.cat(values), _DIMENSIONS[number])
    grid = torch.Size([0]) if (some := first[0][0].tokens) is None else some.shape
    affordable = min(int(_TOKENS_SHARE * run.memory / (2 * grid.numel())), views) if grid.numel() else 0
    width = network.inputs(*first[0][:2]).shape[1]
    samples = _Samples(
        torch.empty(views, places_each, width, dtype=torch.float16, device=device),
        torch.empty(views, places_each, 2, device=device),
        torch.empty(views, *examples.mean.shape, device=device),
        rows[numbers],
        torch.empty(affordable, *grid, dtype=torch.float16, device=device),
    )
    for done, number in enumerate(numbers.tolist()):
        seen, samples.places[done], samples.shapes[done] = first.pop(0) if first else view(number)
        samples.inputs[done] = network.inputs(seen, samples.places[done])
        if seen.tokens is not None and done < affordable:
            samples.tokens[done] = seen.tokens
        run.observer(Progress("running the backbone", done + 1, views))
    return samples._replace(places=samples.places / network.radius, shapes=samples.shapes / network.radius)


def _places(
    shape: Tensor, others: Tensor, radius: float, extent: float, count: int, generator: torch.Generator
) -> Tensor:
    """``(count, 2)``. A hidden landmark's guessed place is drawn too, to learn that it is not there."""
    near, usual = round(_NEAR_SHARE * count), round(_USUAL_SHARE * count)
    own = shape[torch.randperm(near * len(shape), generator=generator)[:near] % len(shape)]
    elsewhere = others.flatten(0, 1)[torch.randint(others.shape[0] * len(shape), [usual], generator=generator)]
    spreads = torch.tensor(_SPREADS)[torch.randint(len(_SPREADS), [near + usual, 1], generator=generator)] * radius
    around = torch.cat([own, elsewhere]) + torch.randn(near + usual, 2, generator=generator) * spreads
    return torch.cat([around, (torch.rand(count - near - usual, 2, generator=generator) - 0.5) * extent])


def _add_projection(network: HeatmapNetwork, source: int | str, values: Tensor, most: int) -> None:
    """PCA, half whitened: full whitening would raise the noise in the weak axes."""
    centred = values - values.mean(0)
    covariance = (centred.T @ centred / len(values)).cpu().double()
    variances, axes = eigh(covariance + 1e-9 * torch.eye(len(covariance)))
    variances, axes = variances[-most:].clamp(min=1e-9), axes[:, -most:]
    projection = axes / variances**0.25 / variances.sqrt().mean().sqrt()
    network.register_buffer(f"mean_{source}", values.mean(0))
    network.register_buffer(f"projection_{source}", upload(projection.float().contiguous(), values.device))


def _initial_head(
    inputs: int, width: int, landmarks: int, generator: torch.Generator, device: torch.device
) -> nn.Sequential:
    weights = {}
    for layer, (rows, columns) in {0: (width, inputs), 2: (width, width), 4: (landmarks * OUTPUTS, width)}.items():
        weights[f"{layer}.weight"] = (torch.rand(rows, columns, generator=generator) * 2 - 1) / columns**0.5
        weights[f"{layer}.bias"] = torch.zeros(rows)
    weights["4.weight"], weights["4.bias"] = weights["4.weight"] / 10, torch.tensor(_INITIAL_OUTPUTS).repeat(landmarks)
    return head_of({name: upload(each, device) for name, each in weights.items()}).requires_grad_()


def _optimise(
    head: nn.Module,
    samples: _Samples,
    views: Tensor,
    steps: range,
    settings: HeatmapSettings,
    generator: torch.Generator,
    run: Run,
) -> None:
    """One cycle of the learning rate, on these views."""
    (_, places, width), batch, device = samples.inputs.shape, settings.batch_size, run.device
    optimizer = adamw([{"params": list(head.parameters())}], settings.lr, settings.weight_decay, device)
    drawn = min(_RANDOM_ROWS, batch * len(steps)) + batch
    noise = upload(torch.randn(drawn, width, generator=generator) * settings.noise, device)
    kept = upload((torch.rand(drawn, width, generator=generator) >= settings.dropout) / (1 - settings.dropout), device)

    def batches() -> Iterator[Step]:
        for done, step in enumerate(steps):
            view = upload(views[torch.randint(len(views), [batch], generator=generator)], device)
            place = upload(torch.randint(places, [batch], generator=generator), device)
            some = slice(start := int(torch.randint(drawn - batch, [], generator=generator)), start + batch)
            inputs = torch.addcmul(noise[some], samples.inputs[view, place].float(), kept[some])
            offsets = samples.shapes[view] - samples.places[view, place, None]
            yield Step(lr_schedule((done + 0.5) / len(steps), _WARM_UP), [inputs], [offsets])
            run.observer(Progress("training heat maps", step + 1, settings.steps))

    descend("training heat maps", head, _loss, [optimizer], batches(), run.batcher, mixed_precision=True)


def _loss(outputs: Tensor, offsets: Tensor) -> Tensor:
    """Cross-entropy on a Gaussian peak, the votes' distance, and a Laplace likelihood for their expected error.

    Args:
        offsets: ``(B, K, 2)`` to the landmarks, in radii. A hidden one's are NaN, and it has no heat anywhere.
    """
    outputs = outputs.float()
    squares = offsets.square().sum(2).nan_to_num(torch.inf)
    heat = (-squares / (2 * _PEAK_DEVIATION**2)).clamp(min=-30).exp()  # subnormal numbers are slow
    voting, log_errors = squares < _VOTING_RANGE**2, outputs[..., 3].clamp(-6, 6)
    misses = ((outputs[..., 1:3] - offsets.nan_to_num()).square().sum(2) + 1e-4).sqrt()
    votes = _OFFSET_WEIGHT * misses + _ERROR_WEIGHT * (misses.detach() * (-log_errors).exp() + log_errors)
    entropy = functional.binary_cross_entropy_with_logits(outputs[..., 0], heat, reduction="sum") / len(outputs)
    return entropy + (votes * voting).sum() / voting.sum().clamp(min=1)
