"""``train`` and ``eval``, as Hydra applications."""

import argparse
import json
import os
import re
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.types import RunMode
from omegaconf import DictConfig

from lmk.aliases import CONFIG_KEYS
from lmk.backend import device_in_turn
from lmk.errors import LmkError, require
from lmk.report import summary
from lmk.report.progress_bar import progress_bar
from lmk.workflows.config.composition import config_folder, one_line_errors, store_configs, with_finetuning
from lmk.workflows.config.settings import EvalJob, Job, TrainJob, read_job
from lmk.workflows.evaluate.evaluation import run_evaluation
from lmk.workflows.evaluate.scoring import Scored
from lmk.workflows.runs.resuming import with_released_recipe
from lmk.workflows.runs.run_folder import METRICS_FILE
from lmk.workflows.train.training import run_training

J = TypeVar("J", bound=Job)

_LIST_KEYS = ("data.exclude", "data.test", "data.train", "data.unlabelled")
_PATH_KEYS = (
    *_LIST_KEYS,
    "checkpoint",
    "data.images",
    "data.root",
    "data.scheme",
    "data.teacher",
    "init",
    "output",
    "predictions",
)
_SWEEP_FLAGS = ("-m", "--multirun")
_SHOWING_FLAGS = ("-h", "--help", "-c", "--cfg", "-i", "--info")
_FLAGS = (
    *_SWEEP_FLAGS,
    *_SHOWING_FLAGS,
    *("--hydra-help", "--version", "--resolve", "-p", "--package", "-r", "--run"),
    *("-cp", "--config-path", "-cn", "--config-name", "-cd", "--config-dir"),
)


class _Mistake(BaseException):
    """Carries a user's error past Hydra, which would add a line of its own to any ``Exception``."""


def run(command: str, options: Sequence[str]) -> None:
    for option in options:
        known = not option.startswith("-") or option.partition("=")[0] in _FLAGS
        require(known, f"{option}: no such flag; options are written key=value, and --help lists them")
    output = dict(option.partition("=")[::2] for option in options).get("output", "").strip("'\"")
    options = with_released_recipe(options, output)
    sweep = any(flag in options for flag in _SWEEP_FLAGS)
    # argparse takes overrides as one unbroken run, so a sweep's flag may not stand among them.
    quoted = ["-m"] * sweep + [quote_path(option, sweep) for option in options if option not in _SWEEP_FLAGS]
    task, quoted = (_train, with_finetuning(quoted)) if command == "train" else (_eval, quoted)
    overrides = [option for option in quoted if "=" in option and not option.startswith("-")]
    # A config that is only shown is easier to read without the aliases.
    shown = any(option.partition("=")[0] in _SHOWING_FLAGS for option in options)
    aliased = not shown or not set(CONFIG_KEYS.values()).isdisjoint(re.findall(r"\w+", " ".join(overrides)))

    @hydra.main(str(config_folder()), command, version_base="1.3")
    def application(config: DictConfig) -> float | None:
        try:
            return task(config)
        except Exception as error:
            if HydraConfig.get().mode == RunMode.MULTIRUN:
                raise _reported(error) from None
            if isinstance(error, LmkError | OSError):
                raise _Mistake(error) from error
            raise

    try:
        with _as_hydra_expects([f"lmk {command}", *quoted]), one_line_errors(command, overrides):
            store_configs(overrides, aliased)
            application()
    except _Mistake as mistake:
        raise mistake.args[0] from None


def _reported(error: Exception) -> LmkError:
    """Hydra goes on with a sweep, and would tell of a failure only at its end."""
    state = HydraConfig.get()
    if not isinstance(error, LmkError | OSError):
        traceback.print_exception(error)
    swept = " ".join(state.overrides.task)
    print(f"error: run {state.job.num} ({swept}): {error}", file=sys.stderr, flush=True)
    return LmkError(f"run {state.job.num} failed: {error}. With resume=true, a sweep skips its finished runs")


def quote_path(option: str, sweep: bool) -> str:
    """Let a path pass Hydra's parser as it was typed. In a sweep or in [a list], commas part the paths.

    >>> quote_path("output=Flügel (1)", sweep=False)
    "output='Flügel (1)'"
    """
    key, equals, value = option.partition("=")
    if key.lstrip("+") not in _PATH_KEYS or not equals or value == "null":
        return option
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":  # already quoted for Hydra
        return option
    require(value, f"{key}=: the path is empty; give one")
    several = key in _LIST_KEYS and value[0] + value[-1] == "[]" and not os.path.exists(value)
    names = (
        [name.strip(" '\"") for name in value[1:-1].split(",")] if several else value.split(",") if sweep else [value]
    )
    paths = [os.path.expanduser(name).replace("${", "\\${") for name in names]
    quoted = ",".join(QuotedString(path, Quote.single).with_quotes() for path in paths)
    return f"{key}=[{quoted}]" if several else f"{key}={quoted}"


@contextmanager
def _as_hydra_expects(arguments: list[str]) -> Iterator[None]:
    """It reads ``sys.argv``, and prints errors its own way unless it is told to raise them."""
    add_argument = argparse.ArgumentParser.add_argument

    def add_with_text(parser: argparse.ArgumentParser, *names: str, **options: Any) -> argparse.Action:
        """Hydra 1.3 gives one flag a lazy object for its help, and from Python 3.14 on argparse takes only text."""
        if options.get("help"):
            options["help"] = str(options["help"])
        return add_argument(parser, *names, **options)

    os.environ["HYDRA_FULL_ERROR"] = "1"
    with (
        mock.patch.object(sys, "argv", arguments),
        mock.patch.object(argparse.ArgumentParser, "add_argument", add_with_text),
    ):
        yield


def _read(kind: type[J], config: DictConfig) -> J:
    state = HydraConfig.get()
    job = read_job(kind, config, state.overrides.task)
    if state.mode == RunMode.MULTIRUN:
        folder = Path(state.sweep.dir, str(state.sweep.subdir))
        return replace(job, output=str(folder), device=device_in_turn(job.device, state.job.num))
    return replace(job, output=str(state.run.dir))


def _report(splits: Mapping[str, Scored]) -> str:
    return summary.in_brief({name: scored.report for name, scored in splits.items()})


def _train(config: DictConfig) -> float | None:
    """Returns the validation error, for sweepers."""
    job = _read(TrainJob, config)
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


def _eval(config: DictConfig) -> None:
    job = _read(EvalJob, config)
    with progress_bar() as observer:
        results = run_evaluation(job, observer)
    print(f"{_report(results)}\nThe metrics and pictures are in {job.output}")
