import subprocess
import sys

import numpy as np
import pytest
import torch

from lmk.pipeline import landmarker
from lmk.workflows.predict import predictor
from lmk_runtime.images import to_array
from lmk_runtime.options import Search
from tests.support.samples import ROOT
from tests.support.video_files import write_video

PORTRAIT = ROOT / "docs/pictures/portrait.jpg"
SEARCH = Search(None, 0.5, None, None)


def opened(source="face68-fast", device=None, search=SEARCH, extended=False):
    return predictor.open_predictor(str(source), device, search, 1.0, extended=extended)


@pytest.fixture
def pytorch_devices(monkeypatch):
    """Those on which PyTorch was asked to run a model."""
    devices, load = [], landmarker.load
    monkeypatch.setattr(landmarker, "load", lambda source, device: devices.append(device) or load(source, "cpu"))
    monkeypatch.setattr("lmk.locate.yunet.propose", lambda *_: torch.empty(0, 4))
    monkeypatch.delenv("LMK_KERNELS", raising=False)
    return devices


def test_no_output_of_the_command_imports_a_heavy_library(tmp_path, monkeypatch):
    monkeypatch.delenv("LMK_KERNELS", raising=False)
    write_video(tmp_path / "clip.mp4", [to_array(PORTRAIT)] * 2, "libx264")
    program = f"""
import os, sys
sys.path[:0] = {[str(ROOT), str(ROOT / "runtime/python")]}
from lmk.cli.main import main
photo = {str(PORTRAIT)!r}
assert main(["predict", photo]) == 0 and not {{"av", "rich", "pydicom", "tifffile", "yaml"}} & set(sys.modules)
for output in "o.json", "o.csv", "o.tps", "o.xml", "pts":
    assert main(["predict", photo, "--output", output, "--draw", "d", "--device", "cpu"]) == 0
    assert os.path.exists(output)
assert main(["predict", "o.tps", "clip.mp4", "--output", "o.csv", "--draw", "d"]) == 0
assert not {{"torch", "hydra", "omegaconf", "matplotlib"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, stdout=subprocess.DEVNULL)


def test_the_core_and_pytorch_give_one_answer():
    pixels, both = to_array(PORTRAIT), (opened(), opened(device="cpu", extended=True))
    for ours, theirs in [each.find(pixels) for each in both], [each.new_tracker().update(pixels) for each in both]:
        assert ours.points.shape == (1, 68, 2) and isinstance(theirs.points, np.ndarray)
        np.testing.assert_allclose(ours.points, theirs.points, atol=0.05)


def test_what_the_core_does_not_run_goes_to_pytorch(pytorch_devices, monkeypatch):
    assert opened() and opened(device="cpu") and not pytorch_devices
    opened(device="cuda:1")
    opened(extended=True)
    opened(search=Search(None, 0.5, None, "yunet"))
    opened(ROOT / "tests/pipeline/stored_models/v1-hybrid.safetensors")
    monkeypatch.setenv("LMK_KERNELS", "torch")
    opened()
    assert pytorch_devices == ["cuda:1", *["cpu"] * 4]
