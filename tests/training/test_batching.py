import pytest
import torch

import lmk
from lmk.augment.renderer import Renderer
from lmk.augment.row_store import RowStore
from lmk.errors import LmkWarning
from lmk.pruning.descriptors import Scene
from lmk.regression.cascade import Descriptor
from lmk.regression.neural.mlp import MLPHead
from lmk.regression.neural.optimizer import init_mlp, train_mlp
from lmk.regression.neural.whitening import Whitening
from lmk.regression.settings import OptimizerSettings
from lmk.training.batching import Batcher
from lmk.training.distributed import Distributed
from lmk.training.run import Run
from tests.support.samples import QUICK, QUICK_PRUNING, points_of

CPU = torch.device("cpu")


def run_out_of_memory(monkeypatch, owner, name, argument, most):
    """That method fails as on a GPU, whenever this argument has more rows."""
    method = getattr(owner, name)

    def limited(*arguments):
        if len(arguments[argument]) > most:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return method(*arguments)

    monkeypatch.setattr(owner, name, limited)


def test_a_batch_that_does_not_fit_is_halved_for_good_and_draws_the_same_numbers():
    def work(rows):
        drawn = torch.rand(rows.stop - rows.start, generator=generator)
        torch.empty(1 << 60 if len(drawn) > 3 else 0, dtype=torch.uint8)  # the allocator's own error
        return drawn

    batcher, generator = Batcher(), torch.Generator().manual_seed(0)
    with pytest.warns(LmkWarning) as told:
        parts = [part for _ in range(2) for part in batcher.each("drawing", work, 10, 16, generator)]
    said = "out of memory while drawing, so the batch is halved from"
    assert [str(each.message) for each in told] == [f"{said} 10 to 5", f"{said} 5 to 3"]
    assert list(map(len, parts)) == [3, 3, 3, 1] * 2
    assert torch.cat(parts).equal(torch.rand(20, generator=generator.manual_seed(0)))


def test_other_errors_are_not_retried(recwarn):
    with pytest.raises(RuntimeError, match="size of tensor"), Run(CPU, 0, 0).computing():
        list(Batcher().each("adding", lambda _: torch.ones(2) + torch.ones(3), 8, 8))
    assert not recwarn


def test_where_one_row_does_not_fit_the_error_has_one_line():
    with pytest.warns(LmkWarning), pytest.raises(lmk.LmkError, match="cpu: out of memory"), Run(CPU, 0, 0).computing():
        Batcher().joined("growing", lambda _: [torch.empty(1 << 60, dtype=torch.uint8)], 2, 2, Distributed())


def test_a_cascade_is_the_same_from_halved_batches(faces, new_faces, monkeypatch):
    def trained():
        eyes = lmk.Annotations(faces.images[:20], faces.points[:20, :4], faces.boxes[:20])
        return lmk.train(eyes, device="cpu", overrides=QUICK)

    whole = points_of(trained(), new_faces.images, new_faces.boxes)
    run_out_of_memory(monkeypatch, Descriptor, "__call__", 3, 20)
    with pytest.warns(LmkWarning, match="learning the score"), pytest.warns(LmkWarning, match="computing descriptors"):
        halved = trained()
    torch.testing.assert_close(points_of(halved, new_faces.images, new_faces.boxes), whole, atol=0.05, rtol=0)


def test_pruning_is_the_same_from_halved_batches(faces, monkeypatch):
    def tables():  # an occluder shows a neighbour in its batch, so there are none
        eyes, options = lmk.Annotations(faces.images[:12], faces.points[:12, :2], faces.boxes[:12]), ["pruning=s1"]
        model = lmk.train(
            eyes, "pruning", device="cpu", overrides=[*QUICK_PRUNING, *options, "model.photometric.occlusion=0"]
        )
        return model.method.pruner.proposer.detectors.tables

    whole = tables()
    run_out_of_memory(monkeypatch, Renderer, "apply", 1, 15)
    run_out_of_memory(monkeypatch, Scene, "of", 0, 15)
    with pytest.warns(LmkWarning) as told:
        assert tables().equal(whole)
    assert {str(each.message).split()[4] for each in told} == {"rendering", "scoring"}


def trained_weights(room=1e9):
    generator, features = torch.Generator().manual_seed(0), RowStore([60, 3, 4], torch.float16, CPU, room)
    features.append(torch.randn(60, 3, 4, generator=generator).half())
    dataset = list(torch.randn(2, 60, 3, 2, generator=generator))
    mlp = init_mlp(Whitening(torch.zeros(3, 1, 128), torch.zeros(3, 128, 4)), torch.arange(3), 3, 4, 8, generator)
    settings, run = OptimizerSettings(4, 3, 30, 0.01, 0.1, 0.1, 0.3, 0.1), Run(CPU, 0, 0)
    with run.computing():
        train_mlp(mlp, features, dataset, torch.nn.functional.mse_loss, settings, generator, "", run)
    return torch.cat([each.detach().flatten() for each in mlp.parameters()])


def test_an_mlp_takes_the_same_steps_in_parts(monkeypatch):
    monkeypatch.setattr("lmk.training.descent.fast_products", lambda _: torch.autocast("cpu", enabled=False))
    whole = trained_weights()
    run_out_of_memory(monkeypatch, MLPHead, "outputs", 1, 8)  # parts of 8, 8, 8 and 6
    with pytest.warns(LmkWarning, match="while training an MLP"):
        torch.testing.assert_close(trained_weights(), whole, atol=1e-5, rtol=0)


def test_an_mlp_learns_the_same_from_a_file_and_inside_a_callers_autocast(monkeypatch):
    monkeypatch.setattr("lmk.training.descent.fast_products", lambda _: torch.autocast("cpu"))
    plain = trained_weights()
    with torch.autocast("cpu"):
        assert trained_weights(room=0).equal(plain)
