import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import lmk
from lmk.datasets import synthetic
from lmk.heatmap.random_networks import random_networks
from lmk_runtime.core import LIBRARY
from tests.support.samples import QUICK, QUICK_FINETUNE, QUICK_HYBRID, QUICK_PRUNING, ROOT, write_folder
from tests.support.specimens import QUICK_DEEP

SLOWEST = "test_resuming.py", "test_sweeps.py", "test_simulated_gpu.py", "test_triton.py", "test_training.py"
# movement uses Numba, which would give PyTorch a thread for each core. Beside other workers, that is ten times slower.
os.environ["NUMBA_NUM_THREADS"] = "1"


def pytest_collection_modifyitems(items):
    """A slow file that starts last would leave the other workers idle."""
    items.sort(key=lambda item: item.path.name not in SLOWEST)


def pytest_configure(config):
    """make has done this already, but a bare pytest should not test a missing or an outdated core."""
    built = LIBRARY.stat().st_mtime if LIBRARY.exists() else 0
    if any(source.stat().st_mtime > built for source in (ROOT / "runtime/core").rglob("*.[ch]")):
        subprocess.run([sys.executable, ROOT / "runtime/build_core.py"], check=True, stdout=subprocess.DEVNULL)


@pytest.fixture(scope="session", autouse=True)
def _own_state_folder(tmp_path_factory):
    """Keeps lmk's notes of the files that it wrote out of the user's home."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    return torch.device(request.param)


@pytest.fixture
def no_pictures(monkeypatch):
    """For tests that never look at a run's pictures, which take longer to draw than a tiny model takes to train."""
    monkeypatch.setattr("lmk.report.board.Board.figure", lambda *_: b"")
    monkeypatch.setattr("lmk.report.overlays.extreme_cases", lambda *_: None)


@pytest.fixture(scope="session")
def faces():
    return synthetic.generate(60, seed=1)


@pytest.fixture(scope="session")
def new_faces():
    return synthetic.generate(12, seed=2)


@pytest.fixture(scope="session")
def eyes_on_disk(tmp_path_factory):
    """The options for a set with few landmarks, since a solver's time grows with the cube of their number."""
    root, data = tmp_path_factory.mktemp("eyes"), synthetic.generate(80, seed=3)
    eyes = lmk.Annotations(data.images, data.points[:, :8], data.boxes)
    train, test = write_folder(root / "train", eyes[:40]), write_folder(root / "test", eyes[40:])
    return ["data=custom", f"data.train={train}", f"data.test={test}"]


@pytest.fixture(scope="session")
def model(faces):
    return lmk.train(faces, device="cpu", overrides=QUICK)


@pytest.fixture(scope="session")
def pruning_model(faces):
    return lmk.train(faces, "pruning", device="cpu", overrides=QUICK_PRUNING)


@pytest.fixture(scope="session")
def hybrid_model(faces):
    return lmk.train(faces, "hybrid", device="cpu", overrides=QUICK_HYBRID)


@pytest.fixture(scope="session")
def neural_model(hybrid_model):
    """What ``model=fast`` would train, without the wait."""
    return lmk.Landmarker(hybrid_model.method.screening(), hybrid_model.locator, hybrid_model.scheme, {}, None)


@pytest.fixture(scope="session")
def finetuned_model(neural_model, faces):
    return lmk.train(faces[:20], init=neural_model, device="cpu", overrides=[*QUICK_FINETUNE, "model.patches=[]"])


@pytest.fixture(scope="session")
def quick_deep(tmp_path_factory):
    """Overrides for model=deep, with networks that need no download."""
    return [*QUICK_DEEP, *random_networks(tmp_path_factory.mktemp("networks"))]


@pytest.fixture(scope="session")
def deep_model(faces, quick_deep):
    return lmk.train(faces, "deep", device="cpu", overrides=quick_deep)


@pytest.fixture
def data_root():
    if not os.environ.get("LMK_DATA"):
        pytest.skip("needs real faces: set LMK_DATA to the folder that holds 300w")
    return Path(os.environ["LMK_DATA"])
