"""Training the heat map network. While the backbone is frozen, each view passes it once."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from lmk.augment.transfers import upload
from lmk.errors import warn
from lmk.features.framing import Crop
from lmk.geometry import box_side
from lmk.heatmap.backbone import Backbone
from lmk.heatmap.context import Context, train_context
from lmk.heatmap.finetuning import GPU_STEPS, finetune_backbone
from lmk.heatmap.network import OUTPUTS, HeatmapNetwork, head_of
from lmk.heatmap.pretrained import NotDownloaded
from lmk.heatmap.samples import AugmentedViews, PlaceSamples, collect
from lmk.heatmap.settings import HeatmapSettings
from lmk.heatmap.shape_prior import ShapePrior
from lmk.heatmap.transformer import Transformer, pretrained_transformer
from lmk.progress import Progress
from lmk.training.descent import Step, adamw, descend, lr_schedule
from lmk.training.examples import SLIDING, Examples
from lmk.training.folds import Folds
from lmk.training.run import Run, Tensors, under

_RADIUS_PIXELS, _RADIUS_SHARES = 13, (0.023, 0.1)  # a peak's radius, within these shares of the specimen's size
_LONE_POINT = 0.3  # box sides: the size of a specimen whose landmarks tell none
_PEAK_DEVIATION, _VOTING_RANGE = 0.5, 1.5  # radii
_MOST_TOKENS = 26  # along a side
_CONTEXT_SHARE = 0.3  # its steps, beside the head's
_MOST_SIDE = 2.2  # resolutions
_FIRST_SHARE = 0.3  # of the steps, without the validation fold
_WARM_UP = 0.08
_OFFSET_WEIGHT, _ERROR_WEIGHT = 2.0, 0.1
_INITIAL_OUTPUTS = -4.0, 0.0, 0.0, -1.5
_RANDOM_ROWS = 8192  # noise and dropout are drawn once, since drawing them costs more than a step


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
    loss = partial(_loss, neighbours=upload(_neighbours(examples), run.device))

    def fit() -> Tensors:
        network.transformer = _transformer(settings.transformer, min(side // 16, _MOST_TOKENS), run)
        samples = collect(network, replace(examples, object_size=size), settings, generator, run)
        landmarks, views = len(examples.mean), torch.arange(len(samples.rows))
        trained = nn.ModuleDict(
            {"head": _initial_head(samples.inputs.shape[2], settings.width, landmarks, generator, run.device)}
        )
        if network.transformer is not None:
            trained["context"] = context = Context.initial(samples.tokens.shape[3], landmarks, generator, run.device)

        def cycle(views: Tensor, steps: range) -> Tensors:
            _optimise(trained["head"], loss, samples, views, steps, settings, generator, run)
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
        source = AugmentedViews(network, replace(examples, object_size=size), settings, generator, run)
        numbers = torch.isin(source.rows, rows).nonzero()[:, 0]
        return finetune_backbone(network, partial(source.any_of, numbers), loss, steps, run)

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
    loss: Callable[[Tensor, Tensor], Tensor],
    samples: PlaceSamples,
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

    descend("training heat maps", head, loss, [optimizer], batches(), run.batcher, mixed_precision=True)


def _neighbours(examples: Examples) -> Tensor:
    """``(2, K)``: the points before and after each one on its curve. One that does not slide has itself."""
    neighbours = torch.arange(len(examples.mean)).repeat(2, 1)
    for chain in (list(curve.chain) for curve in examples.curves):
        neighbours[:, chain[1:-1]] = torch.tensor([chain[:-2], chain[2:]], dtype=torch.long)
    return neighbours


def _loss(outputs: Tensor, offsets: Tensor, neighbours: Tensor) -> Tensor:
    """Cross-entropy on a Gaussian peak, the votes' distance, and a Laplace likelihood for their expected error.

    Args:
        offsets: ``(B, K, 2)`` to the landmarks, in radii. A hidden one's are NaN, and it has no heat anywhere.
        neighbours: they give a semilandmark's tangent, along which a miss counts only in part.
    """
    outputs = outputs.float()
    squares = offsets.square().sum(2).nan_to_num(torch.inf)
    heat = (-squares / (2 * _PEAK_DEVIATION**2)).clamp(min=-30).exp()  # subnormal numbers are slow
    voting, log_errors = squares < _VOTING_RANGE**2, outputs[..., 3].clamp(-6, 6)
    tangents = functional.normalize(offsets[:, neighbours].diff(dim=1)[:, 0].nan_to_num(), dim=2)
    gaps = outputs[..., 1:3] - offsets.nan_to_num()
    misses = ((gaps - SLIDING * (gaps * tangents).sum(2, True) * tangents).square().sum(2) + 1e-4).sqrt()
    votes = _OFFSET_WEIGHT * misses + _ERROR_WEIGHT * (misses.detach() * (-log_errors).exp() + log_errors)
    entropy = functional.binary_cross_entropy_with_logits(outputs[..., 0], heat, reduction="sum") / len(outputs)
    return entropy + (votes * voting).sum() / voting.sum().clamp(min=1)
