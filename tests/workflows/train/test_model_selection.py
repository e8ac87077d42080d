import json
import re
import shlex
from dataclasses import replace

import pytest
import torch

import lmk
from lmk.annotations.grouping import Grouping
from lmk.cli.main import main
from lmk.errors import LmkWarning
from lmk.heatmap import pretrained
from lmk.training.examples import Examples
from lmk.workflows.train.model_selection import _are_animals, _Candidate, _candidates, _choice
from lmk.workflows.train.trainers import AutoSettings
from lmk.workflows.train.training import _examples
from tests.support.samples import write_folder
from tests.support.specimens import specimens

QUICK = "model.initial_shapes.at_least=200 model.dimensions=12 model.any_pose=false"
POOR, GOOD = f"linear {QUICK} model.patches=[3]", f"linear {QUICK} model.patches=[0.4,0.2]"
CANDIDATES = f"model.candidates={json.dumps([POOR, GOOD])}"


def test_it_chooses_the_better_candidate_and_says_why_and_what_to_expect(tmp_path, capsys, no_pictures):
    folder = write_folder(tmp_path / "labels", specimens(12, 0), boxes=False)
    options = ["data=custom", f"data.train={folder}", "data.pixel_size=0.1", "model=auto", "model.folds=3", CANDIDATES]
    assert main(["train", *options, "device=cpu", f"output={tmp_path / 'run'}"]) == 0
    model, said = lmk.load(tmp_path / "run", "cpu"), capsys.readouterr().out
    selection, expected = model.origin["selection"], model.origin["validation"]
    assert len(model.method.cascade.stages) == 2 and selection["folds"] > 1
    assert selection["errors"][GOOD] < selection["errors"][POOR] and f"model=auto chose {GOOD}: " in said

    assert expected["unit"] == "mm" and list(expected["landmarks"]) == list(model.scheme.names)
    assert expected["count"] == 4 * selection["folds"] and "as in cross-validation" in said
    assert expected["mean_error"] == pytest.approx(0.1 * selection["errors"][GOOD], rel=0.01)
    assert 0.5 < expected["mean_error"] / 0.1 / lmk.evaluate(model, specimens(12, 1)).mean_error < 2
    assert f"expect an error of {expected['mean_error']:.3g} mm" in said
    assert len(re.search("By landmark, in mm: (.*)", said)[1].split(",")) == 5


def test_with_no_time_it_keeps_the_first_and_says_so():
    selection = lmk.train(specimens(6, 0), "auto", overrides=[CANDIDATES, "model.minutes=0"]).origin["selection"]
    assert list(selection["errors"]) == [POOR] and f"no time for {GOOD}" in selection["reason"]


def test_offline_it_goes_on_without_deep(monkeypatch):
    def refuse(key, name):
        raise lmk.LmkError("could not download it")

    monkeypatch.setattr(pretrained, "_downloaded", refuse)
    with pytest.warns(LmkWarning, match="leaves out one candidate"):
        assert [each.name for each in _candidates(_examples(specimens(3, 0)), AutoSettings([], 1, 6))] == ["linear"]


def chosen(linear, deep, video=False, deep_name="deep"):
    """From each instance's held-out error, or NaN."""
    rows = torch.arange(len(linear))
    grouping = Grouping(rows, rows if video else rows * 0 - 1, rows * 0)
    examples = Examples(
        [], torch.zeros(len(rows), 4), torch.zeros(len(rows), 1, 2), rows, None, rows, grouping=grouping
    )
    errors = {"linear": linear, deep_name: deep}
    candidates = [_Candidate(name, name, None, torch.tensor(each)[:, None]) for name, each in errors.items()]
    return _choice(candidates, examples)[0].name


def test_when_too_little_is_held_out_to_tell_it_takes_what_such_data_usually_needs():
    linear, deep = [2.1, 2.9, 2.2, 2.6, 2.0], [2.4, 2.5, 2.6, 2.7, 2.3]
    assert chosen(linear, deep) == "deep" and chosen(linear, deep, deep_name="sdm") == "linear"
    assert chosen(linear * 6, deep * 6) == "linear"


def test_a_stretch_of_frames_is_little_evidence_however_steady():
    unseen = [torch.nan] * 36
    linear, deep = unseen + [3.0, 3.1] * 4, unseen + [4.0, 4.2] * 4
    assert chosen(linear, deep, video=True) == "deep" and chosen(linear, deep) == "linear"


def test_a_clear_lead_on_a_few_photos_counts():
    assert chosen([2.1, 2.9, 2.2, 2.6, 2.0], [9.0, 8.0, 11.0, 9.5, 10.0]) == "linear"
    assert chosen([2.1, 2.9], [2.0, torch.inf]) == "linear"


def test_with_too_few_images_ever_to_tell_it_stops_after_one_fold(quick_deep):
    deep = shlex.join(["deep", *quick_deep, "model.any_pose=false"])
    model = lmk.train(specimens(5, 0), "auto", overrides=[f"model.candidates={json.dumps([GOOD, deep])}"])
    assert model.origin["selection"]["folds"] == 1


def test_frames_that_were_picked_far_apart_get_a_unet(tmp_path):
    data = specimens(20, 0)
    examples = replace(_examples(data), images=[tmp_path / f"img{37 * row:04}.png" for row in range(20)])
    assert _are_animals(examples) and not _are_animals(_examples(data))
