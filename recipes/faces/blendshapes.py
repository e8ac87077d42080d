"""Train the perceptron behind lmk.blendshapes on face478's points, and print how well it reads new people.

python -m recipes.faces.blendshapes --data FOLDER    # then: python runtime/build_core.py
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

import lmk_runtime
from lmk.geometry import bounding_boxes, box_side
from lmk.io.files import write_atomically
from lmk.training.batching import Batcher
from lmk.training.descent import Step, adamw, descend, lr_schedule
from lmk_runtime.expressions import BLENDSHAPES
from lmk_runtime.meshes import checked_meshes
from recipes.faces.cast import Cast, of_split
from recipes.faces.expression_network import ExpressionNetwork, inputs_of
from recipes.faces.labels import with_icts_jaw
from recipes.faces.open_data import OpenData
from recipes.faces.open_faces import OpenFaces
from recipes.faces.work import Faces, Work, generator_for

TABLES = Path(__file__).parents[2] / "runtime/core/faces/blendshape_tables.c"
ACTS = {"train": 10_000, "validation": 1000, "test": 1500}
_PHOTOS = 6000  # of any expression
_STEPS, _BATCH, _RATE, _DECAY = 5000, 256, 6e-3, 0.15
_NOISE = 0.004  # added to each input, whose unit is about 6 cm
_EXACT_ENOUGH = 0.3  # a larger error counts linearly, so that what cannot be told stays near 0
_RARE = 0.15  # how hard any photo draws the rare movements toward 0

Reader = Callable[[Faces], Tensor]  # to (N, 478, 3) meshes


class Examples(NamedTuple):
    inputs: Tensor  # (N, 2, D)
    values: Tensor  # (N, 52)
    weights: Tensor  # (N, 52), of each error


def reader(source: str) -> Reader:
    """Each call frames the faces anew, as loosely as a locator does."""
    model, generator = lmk_runtime.load(source), generator_for("framing")

    def read(faces: Faces) -> Tensor:
        boxes = bounding_boxes(faces.points)
        boxes += 0.03 * box_side(boxes)[:, None] * torch.randn(boxes.shape, generator=generator)
        found = [model.predict(image, box)[0] for image, box in zip(faces.images, boxes.numpy(), strict=True)]
        meshes = (checked_meshes(each.points, each.depths, "the recipe") for each in found)
        return torch.tensor(np.concatenate([np.dstack(mesh) for mesh in meshes]))

    return read


def examples(cast: Cast, read: Reader) -> list[tuple[Examples, float]]:
    """Each kind, with its share of a batch. Real photos have no coefficients, but they show which are 0."""

    def with_zeros(faces: Faces, weights: Tensor) -> Examples:
        return Examples(
            inputs_of(read(faces)), torch.zeros(len(faces), len(BLENDSHAPES)), weights.expand(len(faces), -1)
        )

    pictures, values = cast.acted("acted-train", ACTS["train"])
    acted = Examples(inputs_of(read(pictures)), values, torch.ones_like(values))
    at_rest = with_zeros(of_split(cast.at_rest, "train"), 1 - _named("eyeLook"))
    photos = with_icts_jaw(of_split(cast.faces.trusted, "train")[torch.arange(_PHOTOS)])
    return [(acted, 0.75), (at_rest, 0.05), (with_zeros(photos, _surely_absent(cast, photos)), 0.2)]


def _surely_absent(cast: Cast, photos: Faces) -> Tensor:
    """``(N, 52)`` weights. Most movements are rare in snapshots, and the labels rule out some of the common ones."""
    _, lids, lips, smile = cast.look_of(photos)
    is_open, is_closed, is_grinning, is_grave = (
        each.clamp(0, 1)[:, None]
        for each in ((lids - 0.45) / 0.15, (0.35 - lips) / 0.15, smile - 2, (1.7 - smile) / 0.3)
    )
    lids, lips, cheeks = _named("eyeBlink"), _named("jawOpen", "UpperUp", "LowerDown"), _named("Smile", "cheekSquint")
    rare = 1 - lids - lips - cheeks - _named("eyeLook", "eyeSquint")
    return (
        _RARE * rare + 2 * is_open * lids + is_closed * lips + is_grave * cheeks + is_grinning * _named("jawOpen") / 2
    )


def _named(*parts: str) -> Tensor:
    return torch.tensor([float(any(part in name for part in parts)) for name in BLENDSHAPES])


def trained(kinds: list[tuple[Examples, float]]) -> ExpressionNetwork:
    generator = generator_for("blendshapes")
    all_kinds = Examples(*map(torch.cat, zip(*(each for each, _ in kinds), strict=True)))
    shares = torch.cat([torch.full([len(each.inputs)], share / len(each.inputs)) for each, share in kinds])
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = ExpressionNetwork(all_kinds.inputs.flatten(0, 1), _NOISE)
    noise = _NOISE * torch.randn(16 * _BATCH, *all_kinds.inputs.shape[1:], generator=generator)

    def steps() -> Iterator[Step]:
        batches = torch.multinomial(shares, _STEPS * _BATCH, True, generator=generator).split(_BATCH)
        for step, rows in enumerate(batches):
            inputs, *targets = (each.index_select(0, rows) for each in all_kinds)
            yield Step(lr_schedule((step + 1) / _STEPS, 0.05), [inputs.add_(noise[step % 16 :: 16])], targets)

    def loss(found: Tensor, values: Tensor, weights: Tensor) -> Tensor:
        is_clamped = ((values <= 0) & (found < 0)) | ((values >= 1) & (found > 1))
        return (functional.huber_loss(found, values, "none", _EXACT_ENOUGH) * weights * ~is_clamped).sum(1).mean()

    optimizer = adamw([{"params": list(network.parameters())}], _RATE, _DECAY, torch.device("cpu"))
    descend("blendshapes", network, loss, [optimizer], steps(), Batcher())
    return network.requires_grad_(False)


def report(network: ExpressionNetwork, cast: Cast, read: Reader, split: str) -> Iterator[str]:
    pictures, values = cast.acted(f"acted-{split}", ACTS[split], split)
    found, at_rest = (network(inputs_of(read(each))).clamp(0, 1) for each in (pictures, of_split(cast.at_rest, split)))
    yield f"Of new people: correlation on {len(found)} pictures; mean and 95th percentile on {len(at_rest)} at rest"
    for name, *pair, resting in zip(BLENDSHAPES, found.T, values.T, at_rest.T, strict=True):
        yield f"{name:20} {torch.stack(pair).corrcoef()[0, 1]:5.2f} {resting.mean():5.2f} {resting.quantile(0.95):5.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder of the data sets, as for face68-open")
    parser.add_argument("--model", default="face478", help="whose points it learns to read; default: %(default)s")
    parser.add_argument("--output", type=Path, default=Path("runs/faces"), help="for its work; default: %(default)s")
    options = parser.parse_args()
    (folder := options.output.resolve() / "work").mkdir(parents=True, exist_ok=True)
    cast, read = (
        Cast(OpenFaces(OpenData(options.data.absolute(), Work(folder)))),
        reader(options.model),
    )
    network = trained(examples(cast, read))
    write_atomically(TABLES, network.c_source().encode())
    print(*report(network, cast, read, "test"), f"wrote {TABLES}", sep="\n")


if __name__ == "__main__":
    main()
