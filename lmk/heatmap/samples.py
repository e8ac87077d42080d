"""What the heat maps learn from: augmented views, and what the frozen networks see at some places of each."""

from typing import NamedTuple

import torch
from torch import Tensor

from lmk.augment.image_cache import ImageCache
from lmk.augment.photometric import Photometric
from lmk.augment.renderer import Renderer
from lmk.augment.transfers import upload
from lmk.augment.views import deformed
from lmk.backend import eigh, fast_products
from lmk.features.constants import WHITE
from lmk.heatmap.hypercolumns import Hypercolumns
from lmk.heatmap.network import HeatmapNetwork
from lmk.heatmap.settings import HeatmapSettings
from lmk.progress import Progress
from lmk.training.examples import Examples
from lmk.training.initial_shapes import draw_frames
from lmk.training.run import Run

_SPREADS = 0.25, 0.5, 1.0  # radii, of the places that are drawn around landmarks
_NEAR_SHARE, _USUAL_SHARE = 0.65, 0.1  # of the places: at the landmarks, and where other instances have theirs
_DIMENSIONS = 64, 64, 96, 64, 64, 64, 64  # kept of each source
_TOKEN_DIMENSIONS = 224
_PROJECTION_VIEWS = 24
_GREY_NOISE, _CONTRAST = 0.015, 0.15
_SAMPLES_SHARE, _TOKENS_SHARE, _CROPS_SHARE = 0.2, 0.1, 0.15  # of the memory


class PlaceSamples(NamedTuple):
    inputs: Tensor  # (V, P, D) float16
    places: Tensor  # (V, P, 2)
    shapes: Tensor  # (V, K, 2), NaN where a landmark is hidden
    rows: Tensor  # (V,), on the CPU: each view's instance
    tokens: Tensor  # (T, G, G, C) float16, of as many of the first views as there is room for


class AugmentedViews:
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
        self._renderer = Renderer(cache, crop, Photometric(0, settings.gamma, _GREY_NOISE, 0))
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
            step, elastic = crop.extent / crop.size, self._settings.elastic_deformation * examples.size / crop.extent
            maps = frame * torch.tensor([step, step, 1])
            geometry, moved = deformed(maps, crop.size, shape[None], elastic, generator)
            shape = moved[0] * step
            grey = self._renderer.render(rows, geometry, crop.to_pixels(shape)[None], generator)[0]
            grey *= 1 + _CONTRAST * (2 * float(torch.rand([], generator=generator)) - 1)
            pixels = (grey.clamp(0, 1) * WHITE).to(torch.int16)
        places = _places(shape, examples.shapes, self._network.radius, crop.extent, self.places_each, generator)
        return pixels, upload(places, pixels.device), upload(shape.where(known, torch.nan), pixels.device)

    def any_of(self, numbers: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self[int(numbers[torch.randint(len(numbers), [], generator=self._generator)])]


def collect(
    network: HeatmapNetwork, examples: Examples, settings: HeatmapSettings, generator: torch.Generator, run: Run
) -> PlaceSamples:
    """What the backbone makes of every view. It also gives the network its projections."""
    source, device = AugmentedViews(network, examples, settings, generator, run), run.device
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
    samples = PlaceSamples(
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
