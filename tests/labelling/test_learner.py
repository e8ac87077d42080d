"""The background model, stepped in this process."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

import lmk
from lmk.labelling import learner
from lmk.labelling.doubt import doubt_of, shape_misfits
from lmk.labelling.learner import BackgroundLearner
from lmk.labelling.supervisor import WorkerSupervisor
from tests.labelling.steps import name_landmarks, place, summaries
from tests.support.samples import QUICK

TRIANGLES = np.array([[14, 14], [50, 20], [28, 50]]) + np.random.default_rng(0).integers(-3, 4, (8, 3, 2))


@pytest.fixture
def folder(tmp_path):
    for number, corners in enumerate(TRIANGLES):
        picture = Image.new("L", (64, 64), 40)
        ImageDraw.Draw(picture).polygon(corners.ravel().tolist(), 220)
        picture.save(tmp_path / f"{number}.png")
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)).save(tmp_path / "noise.png")
    (tmp_path / "broken.png").write_bytes(b"broken")
    return tmp_path


def work_through(worker):
    while worker.step():
        pass


def status_of(project):
    supervisor = WorkerSupervisor(project.store)
    supervisor.close()  # so that it starts no process
    return supervisor.status()


def test_it_learns_from_accepted_images_alone_and_places_the_rest(project, monkeypatch):
    project.store.put(choice={})
    name_landmarks(project, "a", "b", "c", "never seen")
    worker = BackgroundLearner(project.store, [*QUICK, "model.any_pose=false"])
    for number in range(6):
        assert number > 2 or (not worker.step() and status_of(project)["until"] == 3 - number)
        place(project, f"{number}.png", [*TRIANGLES[number].tolist(), None])
    place(project, "6.png", [[1, 1], [2, 2], [3, 3], [4, 4]], model=True)
    work_through(worker)

    images, status = summaries(project), status_of(project)
    suggestion = project.labels_of(images["7.png"]["id"])["suggestion"]
    assert lmk.load(project.store.work).origin["instances"] == 6 and images["7.png"]["status"] == "empty"
    np.testing.assert_allclose([suggestion[f"1/{k}"]["xy"] for k in range(3)], TRIANGLES[7], atol=2.5)
    assert all(cell["model"] for cell in suggestion.values()) and suggestion["1/3"]["xy"] is None
    assert images["noise.png"]["doubt"] > images["7.png"]["doubt"] and "cannot read it" in images["broken.png"]["fault"]
    assert (status["until"], status["waiting"], status["error"], status["rounds"][0]["images"]) == (2, 0, None, 6)

    def fail(*_, **__):
        raise lmk.LmkError("no luck")

    monkeypatch.setattr(learner, "train", fail)
    restarted = BackgroundLearner(project.store, [*QUICK, "model.any_pose=false"])
    assert not restarted.step()
    WorkerSupervisor(project.store).choose("deep", False)
    work_through(restarted)
    assert status_of(project)["error"] == "no luck"
    assert project.labels_of(images["7.png"]["id"])["suggestion"] == suggestion


def test_points_stand_out_against_the_usual_error(project):
    errors = {"0.png": [1, 1], "1.png": [1, 1], "2.png": [1, 9]}
    for name, (near, far) in errors.items():
        cells = {"1/0": {"xy": [0, 0], "error": near}, "1/1": {"xy": [50, 0], "error": far}}
        image = summaries(project)[name]["id"]
        with project.store.transaction(writes=True) as tables:
            tables.update(image, suggestion=cells, doubt=doubt_of(cells), round=1)
    assert [cell.get("doubtful") for cell in project.labels_of(image)["suggestion"].values()] == [None, True]


def test_without_expected_errors_a_misplaced_point_fits_worst():
    known = np.random.default_rng(0).uniform(0, 100, (3, 9, 2))
    mirrored = known[1, :, ::-1] * 2 + 5
    mirrored[4] += 30
    mirrored[0] = np.nan
    misfits = shape_misfits(mirrored, known)
    assert misfits.argmax() == 4 and misfits[4] > 2 * np.median(misfits)
