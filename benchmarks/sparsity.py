"""Gather runs on ``data=lfpw`` into the table and the curves of ``docs/sparsified-regression.md``.

python benchmarks/sparsity.py runs/paper --picture docs/pictures/sparsity.png
"""

import argparse
import json
from pathlib import Path

import torch
from matplotlib.figure import Figure

from lmk.metrics import Evaluation
from lmk.report.charts import draw_curves
from lmk.report.tables import aligned

REACH = {"lfpw": 0.15, "helen": 0.15, "afw": 0.15, "ibug": 0.4}  # as in the paper's figures
BASELINE = "decreasing"


def read_run(folder: Path) -> dict[str, Evaluation]:
    metrics, errors = (json.loads((folder / name).read_bytes()) for name in ("metrics.json", "errors.json"))
    return {
        split: Evaluation(
            torch.tensor([[image["error"]] for image in errors[split]["images"]]),
            *(summary[key] for key in ("normaliser", "boxes", "threshold")),
        )
        for split, summary in metrics.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", type=Path, help=f"a folder of runs, one of them named {BASELINE}")
    parser.add_argument("--picture", type=Path, required=True)
    options = parser.parse_args()
    runs = {file.parent.name: read_run(file.parent) for file in options.runs.glob("*/metrics.json")}
    runs = dict(sorted(runs.items(), key=lambda item: item[1]["full"].mean_error))

    rows = [["run", *runs[BASELINE], f"full minus {BASELINE}, ± 2 standard errors"]]
    for name, run in runs.items():
        paired = 100 * (run["full"].image_errors - runs[BASELINE]["full"].image_errors)
        difference = f"{paired.mean():+.2f} ± {2 * paired.std() / len(paired) ** 0.5:.2f}"
        rows.append([name, *(f"{100 * result.mean_error:.2f}" for result in run.values()), difference])
    print(aligned(rows))

    figure = Figure((11, 8), dpi=90, layout="constrained")
    for axes, (split, reach) in zip(figure.subplots(2, 2).flat, REACH.items(), strict=True):
        draw_curves(axes, {name: run[split] for name, run in runs.items()}, reach)
        axes.set_title(split)
    figure.savefig(options.picture)


if __name__ == "__main__":
    main()
