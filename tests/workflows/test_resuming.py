"""A run that is broken off, shared among processes, or short of memory ends in the model of a plain one."""

import json
import os
import shutil
import socket
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import torch

import lmk
from lmk.augment import row_store
from lmk.cli.main import main
from lmk.heatmap.random_networks import write_random_resnet
from lmk.locate.boosted.locator import BoostedLocator
from lmk.renamed_keys import current_key
from lmk.training import run as run_module
from lmk.training.run import under
from lmk.workflows.config.keys import override_values
from tests.support import shared_training
from tests.support.samples import QUICK, QUICK_FINETUNE, QUICK_HYBRID, QUICK_NEURAL, QUICK_PRUNING, ROOT

pytestmark = pytest.mark.usefixtures("no_pictures")

STORED = ROOT / "tests/workflows/stored_checkpoints"
PAPER = ["model.patches=[0.5,0.3]", "model.initial_shapes.per_image=4", "model.ridges=[0.1,1]", "sparsity.theta=[1,0]"]


def assert_same_weights(one, other):
    assert one.state_dict().keys() == other.state_dict().keys()
    assert [name for name, weights in one.state_dict().items() if not weights.equal(other.state_dict()[name])] == []


def break_after_each_checkpoint(monkeypatch):
    """Returns the names of those that were written."""
    write, written = run_module.write_atomically, []

    def write_and_break(path, content):
        write(path, content)
        written.append(path.stem)
        raise KeyboardInterrupt

    monkeypatch.setattr(run_module, "write_atomically", write_and_break)
    return written


@pytest.mark.parametrize(
    ("kind", "overrides", "fixture"),
    [("linear", QUICK, "model"), ("sparse", PAPER, None), ("hybrid", QUICK_HYBRID, "hybrid_model")],
    ids=["linear", "sparse", "hybrid"],
)
def test_a_run_broken_after_every_stage_ends_in_the_same_model(
    faces, kind, overrides, fixture, request, tmp_path, monkeypatch
):
    whole = request.getfixturevalue(fixture) if fixture else lmk.train(faces, kind, device="cpu", overrides=overrides)
    written, resumed = break_after_each_checkpoint(monkeypatch), None
    while resumed is None:
        try:
            resumed = lmk.train(faces, kind, device="cpu", output=tmp_path, overrides=[*overrides, "resume=true"])
        except KeyboardInterrupt:
            assert len(set(written)) == len(written), "a finished stage was trained again"
    assert len(written) >= 2
    assert_same_weights(resumed, whole)
    assert not (tmp_path / "checkpoints").exists()


def test_resuming_names_what_has_changed(eyes_on_disk, tmp_path, monkeypatch, capsys):
    command = ["train", *eyes_on_disk, *QUICK, "device=cpu", f"output={tmp_path}", "resume=true"]
    with monkeypatch.context() as patch:
        break_after_each_checkpoint(patch)
        assert main(command) == 130
    assert main([*command, "model.dimensions=20"]) == 1
    assert "began with model.dimensions=48" in capsys.readouterr().err

    checkpoint = next((tmp_path / "checkpoints").glob("*.safetensors"))
    checkpoint.write_bytes(checkpoint.read_bytes()[:100])
    assert main(command) == 1 and "damaged checkpoint" in capsys.readouterr().err
    checkpoint.unlink()
    assert main(command) == 0
    assert main(command) == 0 and "finished already" in capsys.readouterr().out
    assert main([*command, "seed=1"]) == 1 and "began with seed=0" in capsys.readouterr().err


def spots(landmarks):
    """What the stored checkpoints were trained on. It is all whole numbers, and so the same on every machine."""
    points = np.array([[20, 22], [44, 22], [32, 44]]) + (np.arange(12 * 3 * 2).reshape(12, 3, 2) * 7 % 11) - 5
    places = np.moveaxis(np.indices((64, 64))[::-1], 0, 2)[:, :, None]
    images = [(255 - np.square(places - shape).sum(3).min(2) * 3).clip(0).astype(np.uint8) for shape in points]
    return lmk.Annotations(images, points[:, :landmarks], np.tile([8, 8, 56, 56], (12, 1)))


def stored_run(name, tmp_path):
    """A copy of its folder, and its job after the changelog's upgrade steps."""
    job = json.loads((STORED / "jobs.json").read_text())[name]
    typed = {current_key(key): value for key, value in override_values(job["overrides"]).items()}
    kept = [
        f"{key}={value}" for key, value in typed.items() if not key.startswith("model.locator.") or ".network." in key
    ]
    return shutil.copytree(STORED / name, tmp_path / name), job, [*kept, "resume=true"]


def test_an_earlier_releases_run_keeps_its_settings_through_a_second_break(tmp_path, monkeypatch):
    (folder, job, _), data = stored_run("v1-hybrid", tmp_path), spots(3)
    (folder / "checkpoints/s3.safetensors").unlink()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        written = break_after_each_checkpoint(patch)
        lmk.train(data, "hybrid", device="cpu", output=folder, overrides=["resume=true"])
    model = lmk.train(data, "hybrid", device="cpu", output=folder, overrides=["resume=true"])
    assert written == ["s3"] and model.origin["optimizer"]["epochs"] == 4 and isinstance(model.locator, BoostedLocator)
    np.testing.assert_allclose(model.predict(data.images[0], data.boxes[0])[0].points[0], job["points"], atol=0.5)


@pytest.mark.parametrize("name", sorted(folder.name for folder in STORED.iterdir() if folder.is_dir()))
def test_checkpoints_of_every_format_version_resume_to_the_model_that_they_did(name, tmp_path, monkeypatch):
    folder, job, options = stored_run(name, tmp_path)
    data = spots(job["landmarks"])
    assert json.loads((folder / "checkpoints/job.json").read_bytes())["version"] == int(name[1])
    monkeypatch.chdir(tmp_path)
    write_random_resnet(tmp_path / "tiny.safetensors")
    with pytest.raises(lmk.LmkError, match=r"began with model\.initial_shapes\.shift="):
        lmk.train(data, job["model"], output=folder, overrides=[*options, "model.initial_shapes.shift=0.2"])
    monkeypatch.setattr(run_module, "write_atomically", lambda *_: pytest.fail("a stored stage was trained again"))
    model = lmk.train(data, job["model"], device="cpu", output=folder, overrides=options)
    np.testing.assert_allclose(model.predict(data.images[0], data.boxes[0])[0].points[0], job["points"], atol=0.02)


def test_crops_on_disk_give_the_same_model(faces, model, monkeypatch):
    opened, open_file = [], row_store.tempfile.TemporaryFile
    monkeypatch.setattr(row_store.tempfile, "TemporaryFile", lambda: opened.append(open_file()) or opened[-1])
    monkeypatch.setattr("lmk.regression.closed_form.training._CROPS_SHARE", 0)
    assert_same_weights(lmk.train(faces, device="cpu", overrides=QUICK), model)
    assert opened


TINY_DETECTION = ["model.locates=true", "model.confidence={samples:60,negatives:60}"]
TINY_DETECTION += ["model.locator.network={samples:1600,refinement:[16,16,16,16,16]}"]
# Closed-form trainers sum the same samples in another order. Each process of a neural one draws samples of its own.
# The tensors with the prefix are the same bit for bit.
SHARED = {
    "linear": ([*QUICK, "model.initial_shapes.per_image=24", *TINY_DETECTION], 0.02, "locator."),
    "sparse": (["model=sparse", *PAPER], 0.02, None),
    "sdm": (["model=sdm", *PAPER[:3], "model.patches=[0.5]"], 0.02, None),
    "fast": (["model=fast", *QUICK_NEURAL, *TINY_DETECTION], 0.25, "locator."),
    "pruning": (["model=pruning", *QUICK_PRUNING, "model.s2.gap=0.3", "model.s3.gap=0.3"], 1e-6, ""),
    "finetune": ([f"init={ROOT}/tests/pipeline/stored_models/v1-doubt.safetensors", *QUICK_FINETUNE], 0.02, None),
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.fixture(scope="module")
def trained_by_two(eyes_on_disk, tmp_path_factory):
    """One launch trains them all, since starting the processes takes as long as training does."""
    folder = tmp_path_factory.mktemp("ddp")
    command = ["train", *eyes_on_disk, "device=cpu"]
    jobs = [
        (free_port(), [*command, *SHARED[name][0], f"output={folder / name}"], str(folder / name)) for name in SHARED
    ]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launcher += ["--master-addr=127.0.0.1", f"--master-port={free_port()}", shared_training.__file__, json.dumps(jobs)]
    settings = {"GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1], "OMP_NUM_THREADS": "1"}
    subprocess.run(launcher, check=True, timeout=900, env=os.environ | settings)
    return folder


@pytest.fixture
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.mark.parametrize("name", SHARED)
def test_two_processes_match_one(trained_by_two, eyes_on_disk, name, tmp_path, one_thread):
    options, tolerance, prefix = SHARED[name]
    work = shared_training.work_of(["train", *eyes_on_disk, *options, "device=cpu", f"output={tmp_path}"])
    one, two = (json.loads((each / "metrics.json").read_bytes())["test"] for each in (tmp_path, trained_by_two / name))
    assert two["mean_error"] == pytest.approx(one["mean_error"], rel=tolerance)
    if prefix is not None:
        one, two = (under(prefix, lmk.load(each, "cpu").state_dict()) for each in (tmp_path, trained_by_two / name))
        assert len(one) >= 4 and [key for key, weights in one.items() if not weights.equal(two[key])] == []
        shares = [Counter(json.loads((trained_by_two / f"{name}-{rank}.json").read_text())) for rank in range(2)]
        assert shares[0] + shares[1] == work and shares[0].keys() == shares[1].keys() != set()
