"""A key that is misspelt, misplaced or renamed gets one line."""

import json
import subprocess
import sys

import pytest
from omegaconf import OmegaConf

from lmk import LmkError
from lmk.cli.main import main
from lmk.renamed_keys import current_key
from lmk.workflows.config.composition import _owners_of_keys, compose_config, config_folder, method_keys
from lmk.workflows.config.keys import flattened
from lmk.workflows.config.settings import TrainJob, model_settings, read_job
from tests.support.samples import ROOT


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.descent.passes=3", "renamed; write model.optimizer.epochs$"),
        ("model.judge={descent:{rate:1}}", "renamed; write model.confidence.optimizer.lr$"),
        ("+model.borrowed_error=0", "renamed; write model.perturbation$"),
        ("seed=${model.starts.per_image}", "renamed; write model.initial_shapes.per_image$"),
        ("model.starts.per_imag=3", "did you mean model.initial_shapes.per_image"),
        ("model.optimizer.epochs=3", "not an option here; it goes with model=accurate or model=fast or model=hybrid"),
        ("model.locator.samples=3", "no longer trains; leave it out, or use model.locator.network.samples"),
        ("model.confidence.optimizer.lr=3", "^model.confidence.optimizer.lr=3.0: give from 1e-06 to 0.1$"),
        ("model.locator.kind=boosted", "no longer trains"),
    ],
)
def test_a_mistake_is_explained_in_the_current_names(override, message):
    with pytest.raises(LmkError, match=message):
        model_settings(read_job(TrainJob, compose_config("train", [override])))


def test_an_old_key_in_users_yaml_is_named(tmp_path, capsys):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text("# @package _global_\nmodel: {starts: {at_least: 0}}")
    assert main(["train", "seed=1", "--config-dir", str(tmp_path), "experiment=mine", f"output={tmp_path}"]) == 1
    assert capsys.readouterr().err == "error: model.starts: this key has been renamed; write model.initial_shapes\n"


@pytest.mark.parametrize("kind", ["linear", "sparse", "hybrid"])
def test_every_key_that_the_first_release_recorded_has_a_current_one(kind):
    record = json.loads((ROOT / f"tests/workflows/stored_checkpoints/v1-{kind}/checkpoints/job.json").read_text())
    keys = {current_key(key) for key in record["settings"] if key.startswith("model.") and ".locator." not in key}
    assert len(keys) > 10 and keys <= set(method_keys())


def test_no_current_key_is_taken_for_an_old_one():
    assert [key for key in method_keys() if current_key(key) != key] == []


def test_the_keys_that_messages_know_are_those_that_hydra_composes():
    owners = _owners_of_keys()
    for file in *config_folder().glob("model/*.yaml"), *config_folder().glob("data/*.yaml"):
        group, choice = file.parent.name, f"{file.parent.name}={file.stem}"
        composed = flattened(OmegaConf.to_container(compose_config("train", [choice])[group]), f"{group}.")
        assert {key for key in owners if choice in owners[key] and key.startswith(group)} == set(composed)


def test_help_and_a_misspelt_key_do_not_wait_for_torch():
    program = """
import sys
from lmk.cli.main import main
assert main(["train", "model.dimension=3"]) == 1
try:
    main(["train", "--help"])
finally:
    assert not {"torch", "numpy"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True, capture_output=True, text=True)
    assert "did you mean model.dimensions?" in done.stderr and "initial_shapes:" in done.stdout
