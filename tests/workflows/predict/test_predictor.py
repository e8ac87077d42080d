import csv
import json
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
import torch
from PIL import Image

from lmk.cli.main import main
from lmk.pipeline import landmarker
from lmk.workflows.predict import predictor
from lmk_runtime.images import to_array
from lmk_runtime.options import Search
from lmk_runtime.paths import find_model
from lmk_runtime.tracker import Tracker
from tests.support.random_models import file_of, with_mesh
from tests.support.samples import ROOT
from tests.support.video_files import write_video

PORTRAIT = ROOT / "docs/pictures/portrait.jpg"
SEARCH = Search(None, 0.5, None, None)


def opened(source="face68-fast", device=None, search=SEARCH, extended=False):
    return predictor.Predictor(str(source), device, search, 1.0, extended=extended)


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
    for ours, theirs in [each.find(pixels) for each in both], [Tracker(each).update(pixels) for each in both]:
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


def test_on_a_device_photos_pages_and_frames_are_searched_in_batches(tmp_path, pytorch_devices, monkeypatch, capsys):
    photo, batches, predict = Image.open(PORTRAIT).resize((96, 96)), [], landmarker.Landmarker._found
    pictures = [photo.rotate(3 * turn) for turn in range(5)]
    for number, picture in enumerate(pictures):
        picture.crop((0, 0, 96 - 8 * (number % 2), 96)).save(tmp_path / f"{number}.png")
    (tmp_path / "2.png").write_bytes((tmp_path / "2.png").read_bytes()[:60])
    pictures[0].save(tmp_path / "stack.tif", save_all=True, append_images=pictures[1:3])
    write_video(tmp_path / "video.mp4", list(map(np.asarray, pictures)), "libx264")

    with safetensors.safe_open(path := find_model("face68-fast"), "np") as file:
        del (document := json.loads(file.metadata()["lmk"]))["checksum"]
    content = file_of(*with_mesh(document, safetensors.numpy.load_file(path), 70))  # a tracker follows the first 68
    (meshed := tmp_path / ".model").write_bytes(content)

    def counted(model, images, *boxes, **options):
        batches.append([each.shape[1] for each in images])
        return predict(model, images, *boxes, **options)

    def rows(device):
        main(["predict", str(tmp_path), "--model", str(meshed), "--device", device])
        printed = capsys.readouterr()
        assert "2.png" in printed.err
        return list(csv.reader(printed.out.splitlines()))

    monkeypatch.setenv("LMK_KERNELS", "torch")
    monkeypatch.setattr("lmk.workflows.predict.batches._PICTURES_AT_ONCE", 4)
    expected = rows("cpu")
    monkeypatch.setattr(landmarker.Landmarker, "_found", counted)
    assert rows("cuda") == expected and len(expected) == 1 + 4 + 3 + 5
    assert batches == [[88, 88, 96], [96], [96] * 3, [96] * 4, [96]]
