import json
from importlib import import_module
from unittest import mock

import pytest
import torch

from lmk import backend
from lmk.cli.main import main
from lmk.errors import LmkError
from lmk.features.hog import HOG
from lmk.workflows.benchmark import inference, report, training
from lmk.workflows.config.composition import compose_config, config_folder
from lmk.workflows.config.settings import TrainJob, model_settings, read_job
from tests.support.samples import ROOT


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setattr(report, "MODELS", ["face68-fast"])
    monkeypatch.setattr(inference, "BATCH_SIZES", [1, 3, 10**9])
    monkeypatch.setattr(inference, "FRAME_BATCH_SIZES", [2])
    monkeypatch.setattr(inference, "_DISTINCT", 2)
    monkeypatch.setattr("lmk.workflows.benchmark.machine._MEASURED_SECONDS", 0)
    monkeypatch.setattr(training, "KINDS", {"linear": [*training.KINDS["linear"], "model.patches=[0.4]"]})
    monkeypatch.setattr(training, "TRAINING_FACES", 18)
    monkeypatch.setattr(training, "TEST_FACES", 4)
    with mock.patch.dict(backend.faults, clear=True):
        yield


def test_it_checks_times_and_trains_and_says_so_as_text_and_json(brief, tmp_path, capsys):
    file = tmp_path / "new" / "cpu.json"
    assert main(["benchmark", "--device", "cpu", "--output", str(file)]) == 0
    results, text = json.loads(file.read_text()), capsys.readouterr().out
    assert results["failures"] == [] and results["machine"]["cpu"] in text and "Everything works." in text
    assert {"HOG", "LBP", "face68-fast from frames"} <= {row["name"] for row in results["checks"]}
    one, three, huge, frames = results["inference"]
    assert (one["batch"], frames["from"]) == (1, "frames") and "would take over" in huge["skipped"]
    assert three["faces_per_second"] == 3 / three["seconds"] and f"{three['faces_per_second']:,.0f}" in text
    assert results["training"][0]["error"] < results["training"][0]["mean_shape_error"] / 2


def test_a_gpu_gets_each_figure_that_has_a_target(brief, monkeypatch):
    """Training has tests of its own, so only its settings and its data are checked here."""

    def train(data, model, validation=None, device=None, overrides=()):
        settings = model_settings(read_job(TrainJob, compose_config("train", [f"model={model}", *overrides])))
        trained[model] = tuple(data.points.shape), len(settings.widths)
        return mock.Mock(**{"detect.return_value.scores": scores})

    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    targets, trained, scores = import_module("targets"), {}, torch.ones(2, 2)
    for name, value in {"MODELS": report.MODELS, "FACES": 3, "FLY_FRAMES": 2, "train": train}.items():
        monkeypatch.setattr(targets, name, value)
    rows = list(targets.measure(torch.device("cpu")))
    assert [row["target"] for row in rows] == [10**6, 0.3, 300, 5000] and not rows[0]["met"]
    assert trained == {"accurate": ((3, 68, 2), 7), "unet": ((4, 13, 2), 5)}
    scores[0] = torch.nan
    with pytest.raises(LmkError, match="only 50% of the flies"):
        next(targets.two_flies(torch.device("cpu")))


def test_whatever_lmk_would_work_around_is_a_failure(brief, monkeypatch, capsys):
    monkeypatch.setattr(report, "MODELS", ["no-such-model"])
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(backend, "_try_gpu", mock.Mock(side_effect=RuntimeError("The NVIDIA driver is too old")))
    monkeypatch.setattr(HOG, "reference", lambda *_: torch.zeros(2, 2, 128))
    monkeypatch.setattr(training, "train", mock.Mock(side_effect=RuntimeError("no room")))
    assert main(["benchmark"]) == 1
    failed = [line.split(":")[0] for line in capsys.readouterr().out.splitlines() if line.startswith("FAILED")]
    parts = ["checking no-such-model", "timing no-such-model", "the GPU", "HOG", "model=linear"]
    assert failed == [f"FAILED {part}" for part in parts]


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--output", "x.csv"], "give a .json file"), (["--device", "cuda:99"], "device=cuda:99"), (["x"], "--help")],
)
def test_a_mistake_ends_in_one_line_before_any_work(options, message, capsys):
    assert main(["benchmark", *options]) == 1
    out, error = capsys.readouterr()
    assert not out and message in error and error.count("\n") == 1


def test_it_has_sound_settings_for_each_kind_of_model():
    kinds = {file.stem for file in config_folder().glob("model/*.yaml")}
    assert set(training.KINDS) == kinds - {"finetune", "auto"}
    for kind, overrides in training.KINDS.items():
        job = read_job(TrainJob, compose_config("train", [f"model={kind}", *overrides]))
        assert job.model["name"] == kind and model_settings(job)
