"""The job behind ``eval.py``."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import torch

from lmk.annotations.annotations import Annotations
from lmk.annotations.model_labels import without_model_placed
from lmk.annotations.predictions import matched, read_predictions
from lmk.annotations.selection import require_images
from lmk.datasets.sets import Custom, DataSet
from lmk.errors import require
from lmk.io.files import as_path
from lmk.metrics import PREDICTIONS
from lmk.pipeline.landmarker import load
from lmk.progress import Observer
from lmk.report.board import Board
from lmk.scheme import Scheme
from lmk.workflows.config.settings import EvalJob, data_set
from lmk.workflows.evaluate.crowds import crowd_measures
from lmk.workflows.evaluate.scoring import (
    MetricSettings,
    Scored,
    both_ways,
    normaliser_for,
    score_splits,
    shared_points,
)
from lmk.workflows.runs import run_folder


def run_evaluation(job: EvalJob, observer: Observer) -> dict[str, Scored]:
    """Score a saved model, or a file of predictions, on each of a data set's test splits, and write a run's folder."""
    one = (job.checkpoint is None) != (job.predictions is None)
    require(one, "say what to evaluate: a model, with checkpoint=FILE or checkpoint=FOLDER, or else predictions=FILE")
    source = data_set(job)
    with run_folder.claim(job.output, job.overwrite) as folder:
        return _evaluate(job, source, folder, observer)


def _evaluate(job: EvalJob, source: DataSet, folder: Path, observer: Observer) -> dict[str, Scored]:
    model = None if job.checkpoint is None else load(job.checkpoint, job.device)
    tests = source.test_splits()
    share = ", or as in training with data.train=PATH data.test_share=SHARE" * ("test_share" in job.data)
    require(tests, f"data={job.data['name']}: say where the test images are, with data.test=PATH" + share)
    second = None if job.second_labels is None else _read_like(source, job.second_labels)
    if model is None:
        predicted = read_predictions(as_path(str(job.predictions)), any(each.scheme.curves for each in tests.values()))
        for data in tests.values():
            _borrow_measurements(data, predicted.scheme)
        splits = {name: _score_predictions(predicted, data, job.metrics) for name, data in tests.items()}
        splits = {name: each for name, each in splits.items() if each.final_points.isfinite().any()}
        require(splits, f"{job.predictions}: none of its points lie on the test images; check the images' names")
        splits = both_ways(splits, job.metrics)
    else:
        for data in tests.values():
            require_images(data)
            _borrow_measurements(data, model.scheme)
        job, splits = replace(job, device=str(model.device)), score_splits(model, tests, job.metrics, observer)
    if second is not None:
        for name, each in splits.items():
            splits[name] = replace(each, second_labels=_score_predictions(second, each.data, job.metrics).final_points)
        shared = any(each.report.people for each in splits.values())
        require(shared, f"{job.second_labels}: none of its points lie on the test images; check the images' names")
    run_folder.write_config(folder, job)
    with closing(Board(folder)) as board:
        run_folder.write_results(folder, board, splits)
    return splits


def _read_like(source: DataSet, path: str) -> Annotations:
    """A person's labels, with the options of the user's own set."""
    if isinstance(source, Custom):
        return replace(source, test=path, test_share=None, exclude=None, pixel_size=None).test_splits()["test"]
    return without_model_placed(read_predictions(as_path(path)))


def _borrow_measurements(data: Annotations, trained: Scheme) -> None:
    if not data.scheme.measurements and trained.measurements:
        known = trained.select(shared_points(trained, data)).measurements
        data.scheme = replace(data.scheme, measurements={x: known[x] for x in known if x not in data.scheme.names})


def _score_predictions(predicted: Annotations, data: Annotations, settings: MetricSettings) -> Scored:
    measure = normaliser_for(data, predicted.scheme, settings.normaliser, settings.threshold)
    chosen, images = matched(predicted, data, columns := shared_points(predicted.scheme, data))
    found = predicted.points[:, columns]
    points = found[chosen].masked_fill(chosen[:, None, None] < 0, torch.nan)
    false_finds = sum(len(own) for _, own in images) - int((chosen >= 0).sum())
    finds = [(data.points[rows], found[own], torch.ones(len(own))) for rows, own in images]
    crowds = crowd_measures(
        data, finds, [None if row < 0 else predicted.details[row].individual for row in chosen.tolist()]
    )
    return Scored(data, measure, PREDICTIONS, {"predicted": points}, {}, false_finds=false_finds, crowds=crowds)
