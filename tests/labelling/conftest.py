import numpy as np
import pytest
from PIL import Image
from werkzeug.test import Client

from lmk.labelling.guard import guarded
from lmk.labelling.project import LabelProject, work_folder
from lmk.labelling.routes import make_application
from lmk.labelling.supervisor import WorkerSupervisor


@pytest.fixture
def folder(tmp_path):
    """Three images of 60 × 40."""
    (folder := tmp_path / "Flügel #1").mkdir()
    for seed, name in enumerate(["w1.png", "w2.png", "w10.png"]):
        Image.fromarray(np.random.default_rng(seed).integers(0, 256, (40, 60, 3), np.uint8)).save(folder / name)
    return folder


@pytest.fixture
def project(folder):
    project = LabelProject.open(folder, work_folder(folder, None))
    project.store.put(choice={"model": None})
    project.rescan()
    return project


@pytest.fixture
def client(project):
    """With the secret ``key``."""
    return Client(guarded(make_application(project, WorkerSupervisor(project.store)), "key"))
