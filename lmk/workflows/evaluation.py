"""The job behind ``eval.py``."""

from dataclasses import replace

from lmk.errors import LmkError, require
from lmk.pipeline.landmarker import load
from lmk.progress import Observer
from lmk.report.board import Board
from lmk.workflows import run_folder
from lmk.workflows.scoring import Scored, score_splits
from lmk.workflows.settings import EvalJob, data_set


def run_evaluation(job: EvalJob, observer: Observer) -> dict[str, Scored]:
    """Score a saved model on each of a data set's test splits, and write a run's folder."""
    if job.checkpoint is None:
        raise LmkError("say which model to evaluate, with checkpoint=FILE or checkpoint=FOLDER")
    folder = run_folder.claim(job.output, job.overwrite)
    model = load(job.checkpoint, job.device)
    tests = data_set(job).test_splits()
    require(tests, f"data={job.data['name']}: say where the test images are, with data.test=PATH")
    splits = score_splits(model, tests, job.metrics, observer)
    run_folder.write_config(folder, replace(job, device=str(model.device)))
    with Board(folder) as board:
        run_folder.write_results(folder, board, splits)
    return splits
