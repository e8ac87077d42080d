"""What a run leaves in its folder."""

import io
import json
import math
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from PIL import Image
from yaml import safe_dump

from lmk.data.annotations import instance_name
from lmk.errors import LmkError, require
from lmk.files import PathLike, as_path, write_atomically
from lmk.pipeline.landmarker import Landmarker
from lmk.pipeline.model_file import MODEL_FILE
from lmk.report import charts, overlays
from lmk.report.board import Board
from lmk.workflows.scoring import Scored
from lmk.workflows.settings import Job

METRICS_FILE = "metrics.json"


def claim(output: PathLike, overwrite: bool) -> Path:
    """The folder, unless a finished run is in it."""
    folder = as_path(output)
    require(
        overwrite or not any((folder / name).exists() for name in (MODEL_FILE, METRICS_FILE)),
        f"{folder}: holds a finished run; choose another output, or replace it with overwrite=true",
    )
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise LmkError(f"{folder}: cannot make this folder ({error.strerror}); choose another output") from error
    return folder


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

    def publish(name: str, figure: Figure) -> None:
        png = io.BytesIO()
        Image.fromarray(board.figure(name, figure)).save(png, "PNG", compress_level=1)
        write_atomically(folder / "pictures" / f"{name.replace('/', '_')}.png", png.getvalue())

    publish("curves", charts.curves({split: scored.result for split, scored in splits.items()}))
    for split, scored in splits.items():
        board.error_by_stage(split, scored.by_stage)
        publish(f"{split}/points", charts.point_errors(scored.result, scored.data.scheme))
        for name in "best", "worst":
            publish(
                f"{split}/{name}", overlays.extreme_cases(scored.data, scored.points, scored.result, name == "worst")
            )
    _write_json(folder / "errors.json", {split: _errors(scored) for split, scored in splits.items()})
    _write_json(folder / METRICS_FILE, {split: scored.result.summary() for split, scored in splits.items()})


def _errors(scored: Scored) -> dict[str, Any]:
    def plain(error: float) -> float | None:
        return round(error, 6) if math.isfinite(error) else None

    data, result = scored.data, scored.result
    return {
        "points": dict(zip(data.scheme.names, map(plain, result.point_errors.tolist()), strict=True)),
        "images": [
            {"image": instance_name(data, row), "error": plain(error)}
            for row, error in enumerate(result.image_errors.tolist())
        ],
    }


def _write_json(path: Path, content: object) -> None:
    write_atomically(path, (json.dumps(content, indent=2) + "\n").encode())
