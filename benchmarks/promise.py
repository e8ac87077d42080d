"""How often the interval that a training promises holds the true error, and how well expected errors rank true ones.

LMK_DATA=… python benchmarks/promise.py [SET…] [--sizes 5 10 20 40] [--draws 2] [--validation] [--default-recipe]

Each trial trains ``model=linear`` on a random subset, and measures it on new images. The recipe is shrunken, to afford
many trials. A size of 0 takes all the training images.
"""

import argparse
import os
import warnings
from pathlib import Path

import torch
from scipy.stats import spearmanr
from specimens import splits

import lmk
from lmk.annotations.grouping import Grouping
from lmk.datasets.face9 import read_lfw
from lmk.workflows.predict.novelty import relative_errors

SETS = "wings", "radiographs", "mouse", "mirror_mouse", "flies", "trilobites", "300w", "lfw", "bioid", "profiles"
SHRUNKEN = ["model.initial_shapes.at_least=300", "model.initial_shapes.per_image=6", "model.dimensions=12"]
SHRUNKEN += ["model.any_pose=false", "model.locates=false"]
FILES = {
    "mirror_mouse": ("mirror_mouse/CollectedData_train.csv", "mirror_mouse/CollectedData_test.csv"),
    "flies": ("flies/CollectedData_train.csv", "flies/CollectedData_test.csv"),
    "300w": ("300w/lfpw/trainset", "300w/lfpw/testset"),
}


def read(name, root, validation):
    """What to train and to test on. With ``validation``, the test images take no part."""
    if name in FILES:
        train, test = (lmk.read_annotations(root / file) for file in FILES[name])
    elif name in ("lfw", "bioid", "profiles"):
        train, test = (read_lfw if name == "lfw" else lmk.read_annotations)(root / name).split(0.25)
    else:
        train, test = splits(name, root, False)
    if name == "radiographs":  # twelve test films are copies of training ones
        groups = Grouping.of(train.images + test.images, torch.cat([train.points, test.points])).groups
        test = test[~torch.isin(groups[len(train) :], groups[: len(train)])]
    return train.split(0.3) if validation else (train, test)


def drawn(data, count, generator):
    return data[torch.randperm(len(data), generator=generator)[: count or None].sort().values]


def trials(options):
    for name in options.sets:
        train, test = read(name, Path(os.environ["LMK_DATA"]), options.validation)
        generator = torch.Generator().manual_seed(options.seed)
        for size in options.sizes * options.draws:
            seed = int(torch.randint(10**6, (), generator=generator))
            recipe = [] if options.default_recipe else SHRUNKEN
            model = lmk.train(drawn(train, size, generator), seed=seed, overrides=recipe)
            yield name, size, model, drawn(test, options.new, generator)


def ranking(model, data):
    """Each landmark's rank correlation over the images, averaged. Only for one specimen an image."""
    found = model.predict(data.images, data.boxes, threshold=0, max_count=1)
    errors = (torch.cat([each.points for each in found]) - data.points).norm(dim=2)
    pairs = zip(torch.cat([each.expected_errors for each in found]).T, errors.T, strict=True)
    return float(torch.tensor([spearmanr(*pair, nan_policy="omit").statistic for pair in pairs]).nanmean())


def unlike(model, data):
    """How many of the images ``lmk predict`` would call unlike the training ones."""
    found, most = model.predict(data.images, data.boxes), model.origin["familiar"]["most_error"]
    errors = (relative_errors(each.points.numpy(), each.expected_errors.numpy()) for each in found)
    return sum(not len(each) or (each > most).any() for each in errors)


def parse():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--sizes", nargs="+", type=int, default=[5, 10, 20, 40])
    parser.add_argument("--draws", type=int, default=2)
    parser.add_argument("--new", type=int, default=40, help="the most new images of a trial; 0 takes all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--validation", action="store_true", help="take the new images from the training images")
    parser.add_argument("--default-recipe", action="store_true")
    parser.add_argument("--ranking", action="store_true", help="also give the expected errors' rank correlation")
    return parser.parse_args()


def main():
    options, held, widths = parse(), [], []
    warnings.simplefilter("ignore")
    for name, size, model, new in trials(options):
        promised = model.origin["validation"]
        (low, high), unit = promised["interval"], promised["unit"]
        result = lmk.evaluate(model, new, normaliser="pixels" if unit == "px" else unit)
        held.append(low <= result.mean_error <= high and result.missed <= (promised["most_missed"] or 0) * result.count)
        widths.append(high / low)
        rank = f", rank correlation {ranking(model, new):.3f}" if options.ranking else ""
        print(
            f"{name}, {size or 'all'}: promised {promised['mean_error']} {unit} ({low} to {high}), got "
            f"{result.mean_error:.3g} and missed {result.missed} of {result.count}{rank}"
            + ("" if held[-1] else f"  WRONG, with {unlike(model, new)} unlike"),
            flush=True,
        )
    width = torch.tensor(widths).median()
    print(f"It held in {sum(held)} of {len(held)}. Its ends differ by a median factor of {width:.2f}")


if __name__ == "__main__":
    main()
