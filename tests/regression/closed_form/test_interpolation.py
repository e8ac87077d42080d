import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

import lmk
from lmk.regression.closed_form import interpolation
from tests.support.samples import QUICK


def outlines(count, landmarks, seed):
    """Flat, bright blobs, each with its own lobes, and points all along their edges."""
    rng, angles = np.random.default_rng(seed), np.linspace(0, 2 * np.pi, landmarks, endpoint=False)
    images, shapes = [], []
    for _ in range(count):
        radii = 36 + 9 * np.cos(3 * angles) + sum(rng.normal(0, 1.5) * np.cos(wave * angles) for wave in (2, 4, 5))
        shapes.append(64 + rng.normal(0, 3, 2) + radii[:, None] * np.stack([np.cos(angles), np.sin(angles)], 1))
        picture = Image.new("L", (512, 512), 40)
        ImageDraw.Draw(picture).polygon(((shapes[-1] + 0.5) * 4 - 0.5).ravel().tolist(), 200)
        images.append(np.asarray(picture.reduce(4)))
    return lmk.Annotations(images, np.stack(shapes))


@pytest.mark.parametrize("missing", [0, 0.1])
def test_landmarks_that_are_not_read_are_placed_as_well_as_those_that_are(monkeypatch, tmp_path, missing):
    monkeypatch.setattr(interpolation, "SAMPLING_POINTS", 24)
    data, new = outlines(30, 300, seed=0), outlines(30, 300, seed=1)
    data.points[torch.rand(30, 300, generator=torch.Generator().manual_seed(0)) < missing] = torch.nan
    lmk.train(data, device="cpu", overrides=QUICK).save(tmp_path)
    model = lmk.load(tmp_path, "cpu")
    found = model.predict(new.images)
    errors = (torch.cat([each.points for each in found]) - new.points).norm(dim=2).mean(0)
    sampling_points = model.method.cascade.stages[-1].head.sampling_points
    assert len(sampling_points) == 24
    assert errors.mean() < 0.2 * (data.points.nanmean(0) - new.points).norm(dim=2).mean()
    assert errors.mean() < 1.2 * errors[sampling_points].mean()
    expected = torch.cat([each.expected_errors for each in found])
    assert expected.shape == (30, 300) and 0.4 < expected.mean() / errors.mean() < 2.5
