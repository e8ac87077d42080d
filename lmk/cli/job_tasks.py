"""What Hydra runs for ``train`` and ``eval``, once it has composed a config."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from lmk.backend import device_in_turn
from lmk.report import summary
from lmk.report.progress_bar import progress_bar
from lmk.workflows.config.settings import EvalJob, Job, TrainJob, read_job
from lmk.workflows.evaluate.evaluation import run_evaluation
from lmk.workflows.evaluate.scoring import Scored
from lmk.workflows.runs.resuming import as_begun
from lmk.workflows.runs.run_folder import METRICS_FILE
from lmk.workflows.train.training import run_training

J = TypeVar("J", bound=Job)


def _read(kind: type[J], config: DictConfig) -> J:
    state = HydraConfig.get()
    job = read_job(kind, config)
    if state.mode == RunMode.MULTIRUN:
        folder = Path(state.sweep.dir, str(state.sweep.subdir))
        return replace(job, output=str(folder), device=device_in_turn(job.device, state.job.num))
    return replace(job, output=str(state.run.dir))


def _report(splits: Mapping[str, Scored]) -> str:
    return summary.in_brief({name: scored.report for name, scored in splits.items()})


def train(config: DictConfig) -> float | None:
    """Returns the validation error, for sweepers."""
    job = as_begun(_read(TrainJob, config), HydraConfig.get().overrides.task)
    with progress_bar() as observer:
        results = run_training(job, observer)
    if results is None:
        if os.environ.get("RANK", "0") != "0":
            return None
        print(f"The run in {job.output} is finished already")
        return json.loads(Path(job.output, METRICS_FILE).read_bytes())["validation"]["mean_error"]
    print(f"{_report(results)}\n{summary.outlook(results['validation'].origin or {})}")
    print(f"The model, its metrics and pictures are in {job.output}")
    return results["validation"].result.mean_error


def evaluate(config: DictConfig) -> None:
    job = _read(EvalJob, config)
    with progress_bar() as observer:
        results = run_evaluation(job, observer)
    print(f"{_report(results)}\nThe metrics and pictures are in {job.output}")
