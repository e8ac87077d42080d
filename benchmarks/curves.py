"""How evenly a model's semilandmarks are spaced, and how far they lie from the labelled curves.

python benchmarks/curves.py RUN test.tps
"""

import argparse

import torch

import lmk
from lmk.metrics import slid


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("labels", help="with curves, and one specimen in each image")
    options = parser.parse_args()
    model, data = lmk.load(options.model, "cpu"), lmk.read_annotations(options.labels, curves=True)
    scheme, truth = model.scheme, data.points
    found = torch.cat([each.points for each in model.predict(data.images, threshold=0, max_count=1)])
    unspaced = torch.stack([[*stages.values()][-1][0, :, 0] for stages in model.trace(data.images)])
    for name, points in ("labels", truth), ("the last stage", unspaced), ("predictions", found):
        steps = [points[:, curve.chain].diff(dim=1).norm(dim=2) for curve in scheme.curves]
        print(f"spacing of {name}: varies by {torch.stack([each.std(1) / each.mean(1) for each in steps]).mean():.1%}")
    sides, sliding = (
        torch.tensor([each.size for each in data.details]).amax(1),
        [k for _, k, _ in scheme.sliders],
    )
    for name, labels, columns in [
        ("landmarks", truth, scheme.fixed),
        ("semilandmarks, to their namesakes", truth, sliding),
        ("semilandmarks, to the curve", slid(truth, found, scheme.curves), sliding),
    ]:
        errors = (found - labels)[:, columns].norm(dim=2) / sides[:, None]
        print(f"{name}: {errors.nanmean():.1%} of the image's longer side, median {errors.nanmedian():.1%}")


if __name__ == "__main__":
    main()
