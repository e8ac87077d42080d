"""What a run leaves in its folder."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import filelock
import torch
from matplotlib.figure import Figure
from PIL import Image
from yaml import safe_dump

from lmk.annotations.label_set import instance_name
from lmk.errors import LmkError, require
from lmk.io.files import PathLike, as_path, require_writable, write_atomically
from lmk.metrics import error_name
from lmk.pipeline.landmarker import Landmarker
from lmk.report import candidates, charts, overlays, summary
from lmk.report.accuracy import Accuracy
from lmk.report.board import Board
from lmk.workflows.config.settings import Job
from lmk.workflows.evaluate.scoring import Scored
from lmk.workflows.runs import METRICS_FILE, PICTURES_FOLDER
from lmk_runtime.paths import MODEL_FILE

_LOCK_FILE = ".lock"


@contextmanager
def claim(output: PathLike, overwrite: bool) -> Iterator[Path]:
    """The folder, for this run alone, unless a finished run is in it. The system frees it if the process is killed."""
    require_writable(folder := as_path(output))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / _LOCK_FILE).acquire(blocking=False)
    except filelock.Timeout as error:
        raise LmkError(f"{folder}: another run is using it; wait for that one, or choose another output") from error
    except OSError as error:
        raise LmkError(f"{folder}: cannot make this folder ({error.strerror}); choose another output") from error
    with lock:
        require(
            overwrite or not any((folder / name).exists() for name in (MODEL_FILE, METRICS_FILE)),
            f"{folder}: holds a finished run; choose another output, or replace it with overwrite=true",
        )
        yield folder


def write_config(folder: Path, job: Job) -> None:
    write_atomically(
        folder / "config.yaml", safe_dump(asdict(job), encoding="utf-8", allow_unicode=True, sort_keys=False)
    )


def write_model(folder: Path, job: Job, model: Landmarker) -> None:
    """With ``overwrite``, the old run stays whole until here; then its scores must not outlive its model."""
    model.save(folder / MODEL_FILE)
    (folder / METRICS_FILE).unlink(missing_ok=True)
    write_config(folder, job)


def write_results(folder: Path, board: Board, splits: Mapping[str, Scored]) -> None:
    """The pictures, each point's and each image's error, and last of all ``metrics.json``."""

    def publish(name: str, figure: Figure | Image.Image) -> None:
        write_atomically(folder / PICTURES_FOLDER / f"{name.replace('/', '_')}.png", board.figure(name, figure))

    publish("curves", charts.curves({split: scored.result for split, scored in splits.items()}))
    for split, scored in splits.items():
        board.error_by_stage(split, scored.by_stage)
        title = f"{split}, without its label outliers" if scored.label_outliers else split
        publish(f"{split}/points", charts.point_errors(scored.report.sound.result, scored.data.scheme, title))
        for name in "best", "worst":
            cases = overlays.extreme_cases(scored.data, scored.final_points, scored.accuracy, name == "worst")
            publish(f"{split}/{name}", cases)
    for split, scored in {id(each.data): (name, each) for name, each in reversed(list(splits.items()))}.values():
        if shapes := scored.shapes_picture():
            publish(f"{'training' if scored.part_of else split}/shapes", shapes)
    if pruned := {split: scored for split, scored in splits.items() if scored.candidates}:
        for split, scored in pruned.items():
            publish(f"{split}/candidates", candidates.shrinking(scored.data, scored.candidates))
            publish(f"{split}/stages", candidates.rms_curves(scored.by_stage, split))
        publish("curves_rms", candidates.rms_curves({split: scored.result for split, scored in pruned.items()}, ""))
        write_atomically(folder / "table1.txt", "\n".join(map(_table1_text, pruned, pruned.values())).encode())
        _write_json(folder / "table1.json", {split: _table1(scored) for split, scored in pruned.items()})
    report = summary.in_full({split: scored.report for split, scored in splits.items()})
    write_atomically(folder / "accuracy.txt", report.encode(errors="backslashreplace"))
    _write_json(folder / "errors.json", {split: _errors(scored) for split, scored in splits.items()})
    _write_json(folder / METRICS_FILE, {split: _summary(scored) for split, scored in splits.items()})


def _plain(value: float) -> float | None:
    """JSON has no NaN."""
    return round(value, 6) if math.isfinite(value) else None


def _summary(scored: Scored) -> dict[str, Any]:
    """Flat, since scripts make tables of it. A locator that finds nothing leaves no mean."""
    accuracy = scored.accuracy
    averages = accuracy.averages() | {"mean_error_without_outliers": scored.report.sound.result.mean_error}
    return {
        **scored.result.summary(),
        **{key: value if math.isfinite(value) else None for key, value in averages.items()},
        **{key: value for key, value in accuracy.figures().items() if "within" in key},
    }


def _rms_within(scored: Scored, stage: str) -> float:
    return float(scored.by_stage[stage].root_mean_square().curve(torch.tensor([scored.normaliser.tolerance])))


def _table1(scored: Scored) -> dict[str, Any]:
    names, stages = scored.data.scheme.names, {}
    for stage, statistics in scored.statistics.items():
        measures = statistics._asdict().items()
        stages[stage] = {
            **{name: _plain(float(values.nanmean())) for name, values in measures},
            "mean_error": scored.by_stage[stage].mean_error,
            "rms_within_tolerance": _rms_within(scored, stage),
            "points": {
                point: {name: _plain(float(each[k])) for name, each in measures} for k, point in enumerate(names)
            },
        }
    return {"normaliser": scored.normaliser.name, "tolerance": scored.normaliser.tolerance, "stages": stages}


def _table1_text(split: str, scored: Scored) -> str:
    unit, tolerance = scored.normaliser.name, scored.normaliser.tolerance
    lines = [
        f"{split}: {scored.result.count} instances, boxes: {scored.boxes}, unit: {unit}, tolerance: {tolerance:g}",
        candidates.table(scored.data.scheme.names, scored.statistics),
        *(
            f"{stage}: {error_name(unit)} {result.mean_error:.4f}, "
            f"RMS within tolerance on {_rms_within(scored, stage):.1%}"
            for stage, result in scored.by_stage.items()
        ),
    ]
    return "\n".join(lines) + "\n"


def _errors(scored: Scored) -> dict[str, Any]:
    def spread(accuracy: Accuracy) -> dict[str, Any]:
        errors = map(_plain, accuracy.result.point_errors.tolist())
        return {
            **{name: _plain(value) for name, value in accuracy.figures().items()},
            "bias": {name: list(map(_plain, pair)) for name, pair in accuracy.by_point().items()},
            "points": dict(zip(accuracy.scheme.names, errors, strict=True)),
        }

    errors = zip(scored.result.image_errors.tolist(), scored.accuracy.in_pixels.image_errors.tolist(), strict=True)
    return {
        **spread(scored.accuracy),
        "without_outliers": spread(scored.report.sound),
        "worst": [
            {"image": name, "error": _plain(error), "error_pixels": _plain(pixels)}
            for name, error, pixels in scored.accuracy.worst()
        ],
        "label_outliers": [{"image": name, "problem": problem} for name, problem in scored.report.outliers],
        **({"measurements": scored.report.measurements} if scored.report.measurements else {}),
        **({"second_labels": scored.report.people} if scored.report.people else {}),
        "images": [
            {"image": instance_name(scored.data, row), "error": _plain(error), "error_pixels": _plain(pixels)}
            for row, (error, pixels) in enumerate(errors)
        ],
    }


def _write_json(path: Path, content: object) -> None:
    write_atomically(path, (json.dumps(content, indent=2) + "\n").encode())
