"""The limit's arithmetic. That the estimates hold is measured by ``benchmarks/scale.py --limit``."""

import re

import pytest
import torch

import lmk
from lmk.errors import LmkWarning
from lmk.training.examples import Examples
from lmk.training.memory import GIGABYTE, RESERVED, spare_memory
from lmk.training.run import Run

CPU = torch.device("cpu")


def need(memory):
    return 3 * GIGABYTE - RESERVED + memory / 4


def test_the_caches_get_what_is_left():
    assert spare_memory(Run(CPU, 0, 8 * GIGABYTE), need, 1) == 3 * GIGABYTE
    assert spare_memory(Run(torch.device("cuda"), 0, 2 * GIGABYTE), need) == 2 * GIGABYTE - RESERVED


def test_a_refusal_names_the_least_that_would_do():
    with pytest.raises(lmk.LmkError, match=r"^memory=3\.9: too little .*; give memory=4 or more$"):
        spare_memory(Run(CPU, 0, 3.9 * GIGABYTE), need)
    with pytest.raises(lmk.LmkError, match="give memory=4 or more"):
        spare_memory(Run(CPU, 0, 2 * GIGABYTE), need)
    assert spare_memory(Run(CPU, 0, 4 * GIGABYTE), need) == 0


def test_a_run_that_began_under_a_limit_that_is_too_low_still_resumes(tmp_path):
    fresh = Run(CPU, 0, 2 * GIGABYTE, checkpoints=tmp_path)
    (tmp_path / "stage-1.safetensors").touch()
    with pytest.raises(lmk.LmkError):
        spare_memory(fresh, need)
    with pytest.warns(LmkWarning, match="may take up to 4 GB"):
        assert spare_memory(Run(CPU, 0, 2 * GIGABYTE, checkpoints=tmp_path), need) == 0


@pytest.mark.parametrize(
    ("model", "option"),
    [
        ("sdm", "model.precision=float64"),
        ("fast", "model.samples=[3000000,9,9,9]"),
        ("pruning", "model.s1.features=100000"),
    ],
)
def test_training_is_refused_before_it_reads_an_image_and_begins_with_what_it_names(faces, model, option, monkeypatch):
    def begin(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Examples, "decoded", begin)
    many = lmk.Annotations(faces.images, faces.points.repeat(1, 3, 1), faces.boxes)
    with pytest.raises(lmk.LmkError, match="memory=2: too little") as refusal:
        lmk.train(many, model, device="cpu", overrides=[option, "memory=2"])
    with pytest.raises(KeyboardInterrupt):
        lmk.train(many, model, device="cpu", overrides=[option, re.findall(r"memory=[\d.]+", str(refusal.value))[1]])
