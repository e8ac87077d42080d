import pytest
import torch
from matplotlib import cbook

import lmk
from lmk.io.images import to_tensor
from lmk.locate.boosted.pyramid import levels
from lmk.locate.scanning import propose_in_core
from tests.support.random_models import file_of, random_model


def test_a_windows_centre_is_where_its_pixels_came_from():
    ramp = (torch.arange(120) + 0.5).expand(1, 90, 120) * 2
    sizes = []
    for level in levels(ramp, 25):
        columns = torch.arange(level.columns)
        middles = level.grey[0, 12, columns + 12].float()
        torch.testing.assert_close(middles, 2 * level.centres(columns * 0, columns)[:, 0], atol=0.51, rtol=0)
        sizes.append(level.scale)
    assert sizes[-1] > 90 / 18  # an instance that fills the picture has its level


@pytest.mark.parametrize("size", [(150, 240), (131, 140), (9, 200)])
def test_the_kernel_proposes_exactly_what_the_tensor_ops_do(size, tmp_path, monkeypatch):
    """Its weights are fixed, and each pixel of the first level is a whole one of the picture, so none is in doubt."""
    (tmp_path / "model.safetensors").write_bytes(file_of(*random_model(0, "projected", 5, None, [8, 12, 6], size=32)))
    locator = lmk.load(tmp_path, "cpu").locator
    picture = to_tensor(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))[1:2, : size[0], : size[1]]
    fused = propose_in_core(locator, picture, locator.side).poses
    monkeypatch.setenv("LMK_KERNELS", "torch")
    expected = locator.propose(picture[None], locator.side, 1, None).poses[0]
    assert len(expected) > 10 if size[0] > 9 else not len(expected)
    torch.testing.assert_close(fused, expected, atol=1e-3, rtol=0)
