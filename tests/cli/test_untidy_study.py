"""A study with absent images, and with specimens whose points are out of order."""

import contextlib
import io
import json
import shlex

import numpy as np
import pytest
import torch
from PIL import Image
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

import lmk
from lmk.cli.main import main
from tests.support.samples import QUICK

ABSENT, REVERSED = range(50, 60), range(1, 50, 4)  # enough that every split gets one
STUDY = ["data=custom", "data.train=all.tps", "data.skip_absent=true", "data.test_share=0.2", "device=cpu"]


def run(folder, *arguments):
    """The exit status, and what it printed to each stream."""
    out, errors = io.StringIO(), io.StringIO()
    with contextlib.chdir(folder), contextlib.redirect_stdout(out), contextlib.redirect_stderr(errors):
        return main(arguments), out.getvalue(), errors.getvalue()


@pytest.fixture(scope="module")
def folder(tmp_path_factory, faces):
    folder, text = tmp_path_factory.mktemp("study"), ""
    for row, (image, points) in enumerate(zip(faces.images, faces.points.tolist(), strict=True)):
        if row not in ABSENT:
            Image.fromarray(image).save(folder / f"jaw {row}.png")
        lines = "".join(f"{x} {127 - y}\n" for x, y in points[:: -1 if row in REVERSED else 1])
        text += f"LM={len(points)}\n{lines}IMAGE=jaw {row}.png\nSCALE=0.25\n"
    (folder / "all.tps").write_text(text)
    return folder


@pytest.fixture(scope="module")
def trained(folder):
    status, out, errors = run(folder, "train", *STUDY, *QUICK, "output=run")
    assert status == 0, errors
    return out, errors


def results(folder, name="metrics.json"):
    return json.loads((folder / name).read_bytes())


def test_training_names_every_specimen_that_check_does(folder, trained):
    told = run(folder, "check", "all.tps")[1]
    assert f"Likely mistakes, worst first ({len(REVERSED)})" in told
    for row in REVERSED:
        assert f"jaw {row}.png (instance {row + 1}): its points seem to be in the wrong order (reversed)" in told
        assert f"jaw {row}.png, a label outlier" in trained[1]
    assert trained[1].count("it is left out") == trained[1].count("in the training set") > 0


def test_the_report_gives_medians_pixels_and_names(folder, trained):
    errors = results(folder / "run", "errors.json")
    for split, metrics in results(folder / "run").items():
        each = {entry["image"]: entry["error"] for entry in errors[split]["images"]}
        wrong = set(each) & {f"jaw {row}.png" for row in REVERSED}
        sound = [error for name, error in each.items() if name not in wrong]
        assert bool(wrong) == (split == "test") and wrong == {
            entry["image"] for entry in errors[split]["label_outliers"]
        }
        assert [entry["image"] for entry in errors[split]["worst"]] == sorted(each, key=each.get, reverse=True)[:5]
        assert metrics["median_error"] == pytest.approx(np.median(list(each.values())), abs=1e-5)
        assert metrics["mean_error_without_outliers"] == pytest.approx(np.mean(sound), abs=1e-5)
        assert metrics["mean_error"] == pytest.approx(0.25 * metrics["mean_error_pixels"])
        assert errors[split]["without_outliers"]["standard_deviation"] == pytest.approx(np.std(sound, ddof=1), abs=1e-5)
        for text in trained[0], (folder / "run/accuracy.txt").read_text("utf-8"):
            assert f"({metrics['median_error_pixels']:.2f} px)" in text and errors[split]["worst"][0]["image"] in text
            assert not wrong or f"the mean is {metrics['mean_error_without_outliers']:.2f}"[:14] in text


def test_the_model_is_that_of_the_sound_labels(folder, trained, faces):
    with pytest.warns(UserWarning):
        data = lmk.read_annotations(folder / "all.tps", skip_absent=True)
    sound = data.split(0.2)[0]
    sound = sound[[int(image.stem.split()[1]) not in REVERSED for image in sound.images]]
    ours, clean = (
        model.predict(faces.images[-1])[0]
        for model in (lmk.load(folder / "run", "cpu"), lmk.train(sound, device="cpu", overrides=QUICK))
    )
    torch.testing.assert_close(ours.points, clean.points)
    torch.testing.assert_close(ours.expected_errors, clean.expected_errors)


def test_eval_holds_out_the_same_photos_and_takes_the_options_that_check_offers(folder, trained):
    assert run(folder, "eval", *STUDY, "checkpoint=run", "output=again")[0] == 0
    assert results(folder / "again", "errors.json")["test"] == results(folder / "run", "errors.json")["test"]
    status, _, refusal = run(folder, "eval", "data=custom", "data.test=all.tps", "checkpoint=run", "output=tidy")
    assert status == 1 and "data.skip_absent=true" in refusal
    offered = shlex.split(run(folder, "check", "all.tps")[1].partition("add: ")[2].splitlines()[0])
    assert run(folder, "eval", "data=custom", "data.test=all.tps", "checkpoint=run", "output=tidy", *offered)[0] == 0
    assert results(folder / "tidy")["test"]["count"] == 60 - len(ABSENT) - len(REVERSED)


def test_tensorboard_keeps_its_tags_and_describes_them(folder, trained):
    events = EventAccumulator(str(folder / "run")).Reload()
    assert "CED" in events.SummaryMetadata("test/auc").summary_description
    assert {"test/mean_error", "test/median_error", "error_by_stage/validation"} <= set(events.Tags()["tensors"])


def test_the_contact_sheet_shows_the_photos_that_are_there_the_right_way_up(tmp_path):
    image = np.zeros((100, 100, 3), np.uint8)
    image[18:23, 28:33, 2] = 255
    Image.fromarray(image).save(tmp_path / "29.png")
    (tmp_path / "all.tps").write_text("".join(f"LM=1\n30 79\nIMAGE={row}.png\n" for row in range(30)))
    assert run(tmp_path, "check", "all.tps")[0] == 0
    sheet = np.asarray(Image.open(tmp_path / "all-check.png")).astype(int)
    square = np.argwhere((sheet[..., 2] > 200) & (sheet[..., :2].max(2) < 50))
    middle = (square.min(0) + square.max(0)) // 2
    assert sheet[tuple(middle)].tolist() == [0x26, 0xFF, 0x6E]
