"""Train the perceptron behind lmk.blendshapes on face478's points, and print how well it reads new people.

python -m recipes.faces.blendshapes --data FOLDER    # then: python runtime/build_core.py
"""

import argparse
from collections.abc import Callable, Iterator
from itertools import chain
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
from recipes.faces.expression_network import LID_ROWS, ExpressionNetwork, inputs_of
from recipes.faces.labels import with_icts_jaw
from recipes.faces.open_data import OpenData
from recipes.faces.open_faces import OpenFaces
from recipes.faces.work import Faces, Work, generator_for

TABLES = Path(__file__).parents[2] / "runtime/core/faces/blendshape_tables.c"
ACTS = {"train": 10_000, "validation": 1000, "test": 1500}
_PHOTOS = 6000  # of any expression
_STEPS, _BATCH, _RATE, _DECAY = 4000, 256, 6e-3, 0.15
_NOISE = 0.004  # added to each input, whose unit is about 6 cm
_EXACT_ENOUGH = 0.3  # a larger error counts linearly, so that what cannot be told stays near 0
_WEAK = 0.15  # of a guess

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


def fitted(cast: Cast, read: Reader) -> ExpressionNetwork:
    """A first perceptron learns from the puppets alone, and labels real photos for the second.

    Photos that only showed which coefficients are 0 would teach it to know a real face, and to give that none.
    """
    pictures, values = cast.acted("acted-train", ACTS["train"])
    photos = with_icts_jaw(of_split(cast.faces.trusted, "train")[torch.arange(_PHOTOS)])
    acted, resting, real = (inputs_of(read(each)) for each in (pictures, of_split(cast.at_rest, "train"), photos))
    puppets = _toward_photos(acted, values, resting)
    guesses = trained([(puppets, 1)], _STEPS // 2)(real).clamp(0, 1)

    zeros = torch.zeros(len(resting), len(BLENDSHAPES))
    at_rest = Examples(resting, zeros, (1 - _named("eyeLook")).expand_as(zeros))
    return trained([(puppets, 0.7), (at_rest, 0.03), (_corrected(cast, photos, real, guesses), 0.27)], _STEPS)


def _toward_photos(inputs: Tensor, values: Tensor, resting: Tensor) -> Examples:
    """With copies that are moved as a face's points differ, on average, between its puppet and its photo."""
    is_still = (values * (1 - _named("eyeLook"))).amax(1) < 0.05
    is_frontal = inputs[:, 0, -3:-1].norm(dim=1) < 0.35
    shift = (resting.mean((0, 1)) - inputs[is_still & is_frontal].mean((0, 1))).view(-1, 3)
    shift[LID_ROWS], shift[-1] = shift[LID_ROWS].mean(0), 0  # shut eyes stay just shut, and the head does not turn
    values = values.repeat(3, 1)
    return Examples(
        torch.cat([inputs + times * shift.flatten() for times in range(3)]), values, torch.ones_like(values)
    )


def _corrected(cast: Cast, photos: Faces, inputs: Tensor, guesses: Tensor) -> Examples:
    """The photos' own points rule out some of the common movements. A weak guess of a rare one is the face's build."""
    _, lids, lips, smile = cast.look_of(photos)
    rules = {
        ("eyeBlink",): (lids - 0.47) / 0.2,
        ("jawOpen", "UpperUp", "LowerDown"): (0.35 - lips) / 0.15,
        ("Smile", "cheekSquint"): (1.7 - smile) / 0.3,
        ("jawOpen",): (smile - 2).clamp(max=1) / 2,  # a grin bares teeth that mostly meet
    }
    for names, absence in rules.items():
        guesses = guesses * (1 - absence.clamp(0, 1)[:, None] * _named(*names))
    rare = 1 - _named("eyeLook", "eyeSquint", *chain(*rules))
    return Examples(inputs, (guesses - _WEAK * rare).clamp(min=0), (1 - rare / 2).expand_as(guesses))


def _named(*parts: str) -> Tensor:
    return torch.tensor([float(any(part in name for part in parts)) for name in BLENDSHAPES])


def trained(kinds: list[tuple[Examples, float]], count: int) -> ExpressionNetwork:
    """On each kind of example, with its share of a batch, for so many steps."""
    generator = generator_for("blendshapes")
    all_kinds = Examples(*map(torch.cat, zip(*(each for each, _ in kinds), strict=True)))
    shares = torch.cat([torch.full([len(each.inputs)], share / len(each.inputs)) for each, share in kinds])
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = ExpressionNetwork(all_kinds.inputs.flatten(0, 1), _NOISE)
    noise = _NOISE * torch.randn(16 * _BATCH, *all_kinds.inputs.shape[1:], generator=generator)

    def steps() -> Iterator[Step]:
        batches = torch.multinomial(shares, count * _BATCH, True, generator=generator).split(_BATCH)
        for step, rows in enumerate(batches):
            inputs, *targets = (each.index_select(0, rows) for each in all_kinds)
            yield Step(lr_schedule((step + 1) / count, 0.05), [inputs.add_(noise[step % 16 :: 16])], targets)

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
    network = fitted(cast, read)
    write_atomically(TABLES, network.c_source().encode())
    print(*report(network, cast, read, "test"), f"wrote {TABLES}", sep="\n")


if __name__ == "__main__":
    main()
