import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from matplotlib import cbook
from PIL import Image

from tests.support.browsers import program

ROOT = Path(__file__).parents[3]
STORED = ROOT / "tests/pipeline/stored_models"


@pytest.fixture(scope="session")
def node():
    return program("node")


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    """What ``make web`` builds, in a folder whose name a URL has to escape."""
    folder = tmp_path_factory.mktemp("web") / "lmk für #1"
    subprocess.run([sys.executable, ROOT / "runtime/web/build.py", "--output", folder], check=True)
    return folder


@pytest.fixture(scope="session")
def portrait():
    return np.asarray(Image.open(cbook.get_sample_data("grace_hopper.jpg", False)))


@pytest.fixture(scope="session")
def own_models(tmp_path_factory):
    """The stored models, which have three landmarks and no locator, and copies with other metadata."""
    folder = shutil.copytree(STORED, tmp_path_factory.mktemp("models"), dirs_exist_ok=True)
    with safetensors.safe_open(STORED / "v1-linear.safetensors", "np") as file:
        document = json.loads(file.metadata()["lmk"])
    scheme = document["scheme"]
    changes = {
        "newer": {"format_version": 7},
        "whole-image": {"structure": document["structure"] | {"whole_image": True}},
        "bad-outline": {"scheme": scheme | {"outlines": [[0, 3]]}},
        "odd-text": {
            "scheme": scheme | {"names": ["<b>Flügel</b>", "=1+1", 'a "NaN", or\\']},
            "terms": "<i>Ours</i> & nobody else's",
            "origin": {"error": float("nan"), "ridge": -float("inf")},
        },
    }
    tensors = safetensors.numpy.load_file(STORED / "v1-linear.safetensors")
    for name, change in changes.items():
        safetensors.numpy.save_file(tensors, folder / f"{name}.safetensors", {"lmk": json.dumps(document | change)})
    return folder
