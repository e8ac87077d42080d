"""The first release's config keys, wherever users may have written them."""

import json
import shutil

import pytest
import yaml
from hydra.core.config_store import ConfigStore

from lmk import LmkError
from lmk.aliases import CONFIG_KEYS
from lmk.cli.main import main
from lmk.workflows.config.aliases import aliases
from lmk.workflows.config.composition import compose_config, config_folder
from lmk.workflows.config.keys import flattened
from lmk.workflows.config.settings import TrainJob, model_settings, read_job
from tests.support.samples import ROOT

pytestmark = pytest.mark.usefixtures("no_pictures")

TINY = ["data.train_count=8", "data.test_count=2", "model.patches=[0.4]", "model.dimensions=4", "device=cpu"]


def job_of(*overrides):
    return read_job(TrainJob, compose_config("train", overrides), overrides)


@pytest.mark.parametrize("kind", ["linear", "sparse", "hybrid"])
def test_every_key_that_a_released_run_recorded_is_still_an_override(kind):
    record = ROOT / f"tests/workflows/stored_checkpoints/v1-{kind}/checkpoints/job.json"
    released = {key: value for key, value in json.loads(record.read_text())["settings"].items() if key[:6] == "model."}
    job = job_of(f"model={kind}", *(f"{key}={json.dumps(value)}" for key, value in released.items()))
    renamed = {aliases().get(key, key): value for key, value in released.items()}
    assert {key: value for key, value in flattened(job.model, "model.").items() if key in renamed} == renamed


def test_the_table_has_no_dead_entry():
    assert {part for key in aliases() for part in key.split(".")} >= set(CONFIG_KEYS.values())


def test_the_later_of_two_names_wins_and_either_can_be_referred_to():
    old, new = "model.descent={passes:3}", "model.optimizer.epochs=4"
    assert [job_of("model=fast", *each).model["optimizer"]["epochs"] for each in ([old, new], [new, old])] == [4, 3]
    job = job_of("model=fast", old, "seed=${model.optimizer.epochs}", "model.restarts=${model.judge.descent.passes}")
    assert (job.seed, job.model["restarts"]) == (3, 5)


def test_the_aliases_are_left_out_unless_some_config_has_a_released_name(tmp_path, monkeypatch):
    assert "starts" in compose_config("train", ["model.starts.shift=0"]).model
    assert "starts" not in compose_config("train", []).model
    with monkeypatch.context() as patch:
        patch.setitem(ConfigStore.instance().repo, "experiment", {})
        ConfigStore.instance().store("mine", {"seed": "${model.starts.per_image}"}, "experiment", "_global_")
        assert job_of("experiment=mine").seed == 14

    folder = shutil.copytree(config_folder(), tmp_path / "conf")
    (folder / "experiment/mine.yaml").write_text(
        "# @package _global_\nseed: ${model.starts.per_image}  # of a checkout"
    )
    monkeypatch.setattr("lmk.workflows.config.composition.config_folder", lambda: folder)
    assert job_of("experiment=mine").seed == 14


def test_users_yaml_may_set_sweep_and_refer_to_released_keys(tmp_path):
    (tmp_path / "experiment").mkdir()
    sweep = {"sweeper": {"params": {"model.starts.per_image": "2,4"}}, "sweep": {"subdir": "${model.starts.per_image}"}}
    content = {"model": {"starts": {"at_least": 0, "shift": 0.01}, "borrowed_error": 0.1}, "hydra": sweep}
    (tmp_path / "experiment/mine.yaml").write_text("# @package _global_\n" + yaml.safe_dump(content))
    options = ["--config-dir", str(tmp_path), "-m", "experiment=mine", "model.perturbation=0.2", f"output={tmp_path}"]
    assert main(["train", *options, *TINY]) == 0
    model = yaml.safe_load((tmp_path / "4/config.yaml").read_text())["model"]
    assert [model["initial_shapes"][key] for key in ("per_image", "at_least", "shift")] == [4, 0, 0.01]
    assert model["perturbation"] == 0.2 and "starts" not in model


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.descent.passes=3", "not an option here; it goes with model=accurate or model=fast or model=hybrid"),
        ("model.starts.per_imag=3", r"did you mean model\.initial_shapes\.per_image"),
    ],
)
def test_mistakes_are_explained_in_the_current_names(override, message):
    with pytest.raises(LmkError, match=message):
        model_settings(job_of(override))
