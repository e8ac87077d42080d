import copy
import json

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import lmk
from lmk.cli.main import main
from lmk.geometry import box_side
from lmk.pruning.pruner import Candidates, Fusion
from lmk.pruning.samples import AugmentedSamples
from lmk.pruning.training import learn_radius
from lmk.workflows.evaluate.scoring import MetricSettings, score
from tests.support.samples import QUICK_PRUNING, write_folder

ROW = torch.tensor([[[[x, 0] for x in range(8)]]])  # one landmark's candidates


def points_of(model, images, boxes):
    return torch.cat([found.points for found in model.predict(images, boxes)])


def as_sets(kept):
    return [{tuple(point) for point in each[each[:, 0].isfinite()].tolist()} for each in kept[0]]


def test_each_stages_set_lies_inside_the_last_and_none_is_empty(pruning_model, new_faces):
    for trace in pruning_model.trace(new_faces.images, new_faces.boxes):
        assert list(trace) == ["s1", "s2", "s3"] and trace["s3"].shape == (1, 18, 16, 2)
        stages = list(map(as_sets, trace.values()))
        assert all(first >= second >= third > set() for first, second, third in zip(*stages, strict=True))
        assert sum(map(len, stages[0])) > sum(map(len, stages[2]))


def test_the_structure_classifiers_mend_s1s_mistakes(pruning_model, new_faces):
    errors = [
        result.mean_error for result in score(pruning_model, new_faces, MetricSettings("pixels")).by_stage.values()
    ]
    assert errors[0] > errors[1] > errors[2] and errors[2] < 1.5


def test_the_box_gives_no_initial_shape(pruning_model, new_faces):
    sides = box_side(new_faces.boxes)[:, None]
    moved = new_faces.boxes + sides * torch.tensor([5, -4, 5, -4]) / 48  # whole working pixels; about 9 of the image's
    one, other = (points_of(pruning_model, new_faces.images, boxes) for boxes in (new_faces.boxes, moved))
    assert (one - other).norm(dim=2).median() < 0.3


def test_the_tensor_call_the_tensor_ops_and_a_saved_model_agree(
    pruning_model, new_faces, device, tmp_path, monkeypatch
):
    expected = points_of(pruning_model, new_faces.images, new_faces.boxes)
    pruning_model.save(tmp_path)
    assert points_of(lmk.load(tmp_path, "cpu"), new_faces.images, new_faces.boxes).equal(expected)
    model, images = lmk.load(tmp_path, device), torch.from_numpy(np.stack(new_faces.images)).permute(0, 3, 1, 2)
    for kernels in "", "torch":
        monkeypatch.setenv("LMK_KERNELS", kernels)
        found = model(images.to(device), new_faces.boxes.to(device)).cpu()
        distances = (found - expected).norm(dim=2)  # the core rounds to 16 bits, which can swap a last candidate
        assert distances.median() < 0.005 and distances.quantile(0.9) < 0.05
    assert model.trace(new_faces.images[0], [])[0]["s2"].shape == (0, 18, 16, 2)


def test_no_survivor_a_box_over_the_edge_and_a_flat_image_all_get_an_answer(pruning_model, new_faces):
    strict = copy.deepcopy(pruning_model)
    strict.method.pruner.proposer.detectors.thresholds[:, -1] = 900
    images = [new_faces.images[0], new_faces.images[0], np.full((90, 90), 7, np.uint8)]
    boxes = [new_faces.boxes[0], [80, -40, 170, 50], [0, 0, 80, 80]]
    for model in pruning_model, strict:
        points = points_of(model, images, boxes)
        assert points.isfinite().all() and (points[0] - new_faces.points[0]).norm(dim=1).mean() < 2
        assert all(kept[:, :, 0].isfinite().all() for trace in model.trace(images, boxes) for kept in trace.values())


def test_a_stage_keeps_what_is_near_the_best_not_what_scores_well():
    candidates = Candidates(ROW, torch.tensor([[[-9.0, -9, 5, -torch.inf, -9, -9, 4, 4]]]), torch.tensor([[2]]))
    assert as_sets(candidates.within(2).padded()) == [{(0, 0), (1, 0), (2, 0), (4, 0)}]


def test_fusion_is_a_softmax_mean_that_suppresses_other_peaks():
    scores = torch.tensor([[[0, 0, 3, 1, 0, 0, 2.9, 2.9]]]).log()
    assert Fusion(1.5, 1)(Candidates(ROW, scores, torch.tensor([[2]]))).tolist() == [[[pytest.approx(2.25), 0]]]


@pytest.mark.parametrize(("recall", "radius"), [(0.5, 3), (0.75, 4), (1, 6)])
def test_the_radius_is_the_least_that_meets_the_recall(recall, radius):
    truth = torch.tensor([[[x, 0.0]] for x in (2, 3, 4, 6, 50)])  # the last has no good candidate to lose
    candidates = Candidates(ROW.expand(5, 1, 8, 2), torch.zeros(5, 1, 8), torch.zeros(5, 1, dtype=torch.long))
    found = learn_radius(candidates, AugmentedSamples(torch.zeros(5, 1, 1), truth, torch.ones(5)), 0.1, recall, True)
    assert found == pytest.approx(radius, abs=0.02)


@pytest.mark.parametrize(("recall", "radius"), [(0.5, 5), (0.75, 7), (1, 50)])
def test_the_papers_radius_holds_every_landmark_of_a_share_of_the_true_shapes(recall, radius):
    truth = torch.tensor([[[2.0, 0], [3, 4]], [[7, 0], [0, 0]], [[1, 0], [0, 50]], [[0, 2], [3, 0]]])
    candidates = Candidates(ROW.expand(4, 2, 8, 2), torch.zeros(4, 2, 8), torch.zeros(4, 2, dtype=torch.long))
    found = learn_radius(candidates, AugmentedSamples(torch.zeros(4, 1, 1), truth, torch.ones(4)), 0.1, recall, False)
    assert found == pytest.approx(radius, abs=0.02)


@pytest.mark.parametrize(("choice", "stages", "landmarks"), [("s1", ["s1"], [0, 3]), ("s1_s2", ["s1", "s2"], [9])])
def test_fewer_stages_and_a_lone_landmark_give_complete_models(faces, new_faces, choice, stages, landmarks):
    train, test = (lmk.Annotations(data.images, data.points[:, landmarks], data.boxes) for data in (faces, new_faces))
    model = lmk.train(train, "pruning", overrides=[*QUICK_PRUNING, f"pruning={choice}"])
    assert list(model.trace(test.images[0], test.boxes[0])[0]) == stages
    assert lmk.evaluate(model, test, normaliser="pixels").errors.median() < 2


def test_the_command_writes_table_1_and_the_papers_figures(faces, new_faces, tmp_path):
    train, test = (lmk.Annotations(data.images, data.points[:, :4], data.boxes) for data in (faces, new_faces))
    data = [
        "data=custom",
        f"data.train={write_folder(tmp_path / 'a', train)}",
        f"data.test={write_folder(tmp_path / 'b', test)}",
    ]
    run = tmp_path / "run"
    assert main(["train", "model=pruning", *QUICK_PRUNING, *data, "metrics.remove_offsets=true", f"output={run}"]) == 0

    model, table = lmk.load(run), json.loads((run / "table1.json").read_text())
    assert list(table) == ["validation", "test", "test_offsets_removed"]
    kept = torch.cat([trace["s2"] for trace in model.trace(test.images, test.boxes)])
    count = float(kept[:, 1, :, 0].isfinite().sum(1).float().mean())
    assert table["test"]["stages"]["s2"]["points"]["1"]["candidates"] == pytest.approx(count)

    events = EventAccumulator(str(run)).Reload()
    assert [len(events.Scalars(tag)) for tag in ("s1/boosting_loss", "s1/recall_by_level")] == [18, 2]
    assert all(events.Scalars(f"{stage}/bmrm_gap")[-1].value <= 0.05 for stage in ("s2", "s3"))
    assert {"test/candidates", "test/stages", "curves_rms", "s3/score_against_deviation"} <= set(
        events.Tags()["images"]
    )

    lmk.train(lmk.read_annotations(tmp_path / "a"), "pruning", overrides=QUICK_PRUNING).save(tmp_path)
    assert (tmp_path / "model.safetensors").read_bytes() == (run / "model.safetensors").read_bytes()
