"""Sweeps, comparisons, and other tools' predictions."""

import json

import numpy as np
import pytest
import torch
from hydra.plugins.sweeper import Sweeper
from scipy import stats
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata

import lmk
from lmk.backend import device_in_turn
from lmk.cli.main import main
from lmk.metrics import Evaluation
from lmk.report.comparison import interval
from lmk.workflows.config.composition import config_folder
from tests.support.samples import pts_text, write_folder

pytestmark = pytest.mark.usefixtures("no_pictures")

ONE_STAGE = ["model.patches=[0.4]", "model.initial_shapes={at_least:0,per_image:4}", "model.ridges=[1]", "device=cpu"]
TINY = ["data.train_count=12", "data.test_count=3", *ONE_STAGE]


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_sweep_over_models_fills_every_column_and_can_be_compared(eyes_on_disk, tmp_path, capsys):
    assert main(["train", "-m", *eyes_on_disk, *ONE_STAGE, "model=linear,sdm", "seed=4,5", "output=sweep"]) == 0
    runs = [tmp_path / "sweep" / str(number) for number in range(4)]
    assert [lmk.load(run).origin["seed"] for run in runs] == [4, 5, 4, 5]
    contents = [EventAccumulator(str(run)).Reload().PluginTagToContent("hparams") for run in runs]
    starts = [metadata.parse_session_start_info_plugin_data(each[metadata.SESSION_START_INFO_TAG]) for each in contents]
    columns = [set(start.hparams) for start in starts]
    assert columns[0] == columns[2] >= {"model", "model.energy", "model.dimensions", "sparsity"}
    table = metadata.parse_experiment_plugin_data(contents[0][metadata.EXPERIMENT_TAG]).hparam_infos
    assert {column.name for column in table if column.differs} == {"data", "model", "pruning", "seed", "sparsity"}

    capsys.readouterr()
    assert main(["compare", "sweep"]) == 0 and (tmp_path / "compare.png").is_file()
    rows = {row[1]: row for row in map(str.split, capsys.readouterr().out.splitlines()) if row[0] == "test"}
    errors = [json.loads((run / "metrics.json").read_bytes())["test"]["mean_error"] for run in runs]
    assert {label: row[2:4] for label, row in rows.items()} == {
        "model=linear": ["2", f"{np.mean(errors[:2]):.2%}"],
        "model=sdm": ["2", f"{np.mean(errors[2:]):.2%}"],
    }
    (runs[0] / "errors.json").write_text("[]")
    assert main(["compare", "sweep"]) == 1 and "damaged" in capsys.readouterr().err


def test_a_failed_run_is_told_at_once_and_resuming_skips_the_finished(tmp_path, capsys):
    assert main(["train", "-m", *TINY, "model.dimensions=0,8", "output=sweep"]) == 1
    assert capsys.readouterr().err.startswith("error: run 0")
    finished = (tmp_path / "sweep/1/metrics.json").stat().st_mtime_ns
    assert main(["train", "-m", *TINY, "model.dimensions=4,8", "output=sweep", "resume=true"]) == 0
    assert (tmp_path / "sweep/1/metrics.json").stat().st_mtime_ns == finished
    assert lmk.load("sweep/0").origin["dimensions"] == 4


@pytest.mark.parametrize(("launcher", "seeds"), [("joblib", [1, 2]), ("submitit_local", [3])])
def test_the_launchers(launcher, seeds):
    options = [f"seed={','.join(map(str, seeds))}", "output=sweep", f"hydra/launcher={launcher}"]
    assert main(["train", "-m", *TINY, *options, *["hydra.launcher.n_jobs=2"] * (launcher == "joblib")]) == 0
    assert [lmk.load(f"sweep/{number}").origin["seed"] for number in range(len(seeds))] == seeds


def test_runs_take_the_gpus_in_turn(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr("lmk.backend._try_gpu", lambda _: None)
    assert [device_in_turn(None, turn) for turn in range(3)] == ["cuda:0", "cuda:1", "cuda:0"]
    assert [device_in_turn(name, 1) for name in ("cuda", "cuda:0", "cpu")] == ["cuda:1", "cuda:0", "cpu"]


@pytest.mark.parametrize("file", sorted(config_folder().glob("experiment/sparsity-*.yaml")), ids=lambda file: file.stem)
def test_a_papers_experiment_sweeps_variants_over_seeds(file, monkeypatch):
    jobs = []
    monkeypatch.setattr("lmk.cli.job_tasks.train", jobs.append)
    monkeypatch.setattr(Sweeper, "validate_batch_is_legal", lambda *_: None)  # the launcher composes them all again
    assert main(["train", f"experiment={file.stem}", "output=sweep"]) == 0
    variants = {(job.model.name, str(job.sparsity), str(job.model.ridges)) for job in jobs}
    assert len(jobs) == 3 * len(variants) >= 9 and {job.data.name for job in jobs} == {"lfpw"}


def test_the_paired_interval_equals_students():
    rng = np.random.default_rng(0)
    base = rng.normal(10, 3, 400)
    other = base + rng.normal(0.2, 0.5, 400)
    one, two = (Evaluation(torch.tensor(each)[:, None], "pixels", "given", 10) for each in (other, base))
    expected = stats.ttest_rel(other, base).confidence_interval()
    assert interval([one], [two]) == pytest.approx(((other - base).mean(), *expected), abs=0.006)
    shifted = Evaluation(one.errors + 1, "pixels", "given", 10)
    _, low, high = interval([one, shifted], [two])
    assert low < 0.3 and high > 1.1  # seeds that disagree widen it


@pytest.mark.parametrize("name", ["theirs.json", "theirs.csv", "bare"])
def test_another_tools_points_are_scored(new_faces, tmp_path, name):
    theirs = lmk.read_annotations(write_folder(tmp_path / "test", new_faces))[list(range(11, 0, -1))]
    theirs.points += torch.tensor([3, 4])
    if name == "bare":
        (tmp_path / name).mkdir()
        for image, points in zip(theirs.images, theirs.points.tolist(), strict=True):
            (tmp_path / name / f"{image.stem}.pts").write_text(pts_text(points))
    else:
        lmk.write_annotations(theirs, name)
    options = [f"predictions={name}", "data=custom", "data.test=test", "metrics.normaliser=pixels", "output=scores"]
    assert main(["eval", *options]) == 0
    result = json.loads((tmp_path / "scores/metrics.json").read_bytes())["test"]
    assert [result[key] for key in ("mean_error", "missed", "failure_rate")] == pytest.approx([5, 1, 1 / 12], abs=1e-3)
    assert main(["compare", "scores"]) == 0
