"""The background model, stepped in this process."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw

import lmk
from lmk.labelling import learner
from lmk.labelling.doubt import doubt_of, shape_misfits
from lmk.labelling.landmarks import set_landmarks
from lmk.labelling.learner import BackgroundLearner
from lmk.labelling.supervisor import WorkerSupervisor
from tests.labelling.steps import edit, name_landmarks, place, summaries
from tests.support.image_files import STORED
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


def test_the_model_on_disk_has_every_image_and_the_landmarks_of_the_export(project, folder):
    project.store.put(choice={})
    name_landmarks(project, "a", "b", "c")
    edit(project, "noise.png", {"skip": True})
    worker = BackgroundLearner(project.store, [*QUICK, "model.any_pose=false"])
    for number, corners in enumerate(TRIANGLES.tolist()):
        place(project, f"{number}.png", corners)
        if number >= 6:
            work_through(worker)
    assert lmk.load(project.store.work).origin["instances"] == 8

    set_landmarks(project.store, project.store.get("landmarks"), [[2, "c"], [0, "first"], [1, "b"]])
    with pytest.raises(lmk.LmkError, match="no such model"):
        lmk.load(project.store.work)
    work_through(worker)
    model, data = lmk.load(project.store.work), lmk.read_annotations(folder)
    assert model.scheme.names == data.scheme.names == ("c", "first", "b")
    np.testing.assert_allclose(model.predict(data.images[0])[0].points[0], data.points[0], atol=2.5)


def test_the_curve_measures_only_what_the_user_saw(project):
    name_landmarks(project, "a")
    project.store.put(rounds=[{"round": number, "scheme": []} for number in (1, 2)])
    seen, unseen = (summaries(project)[name]["id"] for name in ("0.png", "1.png"))
    with project.store.transaction(writes=True) as tables:
        for image in seen, unseen:
            tables.update(image, suggestion={"1/0": {"xy": [50, 50], "model": True}}, round=2)
    shown = {"round": 1, "cells": {"1/0": {"xy": [4, 5], "model": True}}}
    project.edit(seen, [["1/0", None, {"xy": [1, 1]}]], shown)
    project.edit(unseen, [["1/0", None, {"xy": [1, 1]}]])
    assert [(each.get("correction"), each.get("checked")) for each in status_of(project)["rounds"]] == [
        (5, 1),
        (None, None),
    ]


def test_the_worker_ends_with_the_server_and_never_reads_its_input(project):
    command = [sys.executable, "-m", "lmk.labelling.worker", project.store.work]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as worker:
        assert worker.stdout.read(2) == b".."
        worker.stdout.close()
        assert worker.wait(60) == 0


def test_a_large_photo_is_reduced_and_its_points_are_in_its_own_pixels(project, folder, monkeypatch):
    monkeypatch.setattr(learner, "_ENOUGH_PIXELS", 48)
    for number in range(8):
        (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
        large = np.asarray(Image.open(folder / f"{number}.png").resize((512, 512), Image.Resampling.BICUBIC))
        Image.fromarray(STORED[6](large)).save(folder / f"{number}.jpg", exif=exif, quality=95)
        (folder / f"{number}.png").unlink()
    project.rescan()
    project.store.put(choice={})
    name_landmarks(project, "a", "b", "c")
    for number in range(7):
        place(project, f"{number}.jpg", (TRIANGLES[number] * 8 + 3.5).tolist())
    work_through(BackgroundLearner(project.store, [*QUICK, "model.any_pose=false"]))
    suggestion = project.labels_of(summaries(project)["7.jpg"]["id"])["suggestion"]
    (whole,) = lmk.load(project.store.work).predict(folder / "7.jpg")
    assert learner._reduced(folder / "7.jpg", project.store.get("rounds")[0]["extent"] / 48)[1] == 4
    np.testing.assert_allclose([cell["xy"] for cell in suggestion.values()], whole.points[0], atol=1)


def test_it_trains_the_unet(project, monkeypatch):
    monkeypatch.setattr("lmk.pipeline.onnx_graphs.OnnxGraphs.of", lambda *parts: None)  # slow, and tested elsewhere
    project.store.put(choice={"model": "unet"})
    name_landmarks(project, "a", "b", "c")
    for number in range(6):
        place(project, f"{number}.png", TRIANGLES[number].tolist())
    work_through(BackgroundLearner(project.store, ["model={widths:[16,16,16],steps:200,resolution:48}"]))
    suggestion = project.labels_of(summaries(project)["7.png"]["id"])["suggestion"]
    np.testing.assert_allclose([suggestion[f"1/{k}"]["xy"] for k in range(3)], TRIANGLES[7], atol=2.5)
    assert status_of(project)["rounds"][0]["model"] == "unet"
