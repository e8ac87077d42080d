import pytest
import safetensors.torch
import torch

import lmk
from lmk.heatmap.backbone import pretrained_backbone


def test_it_computes_what_torchvisions_resnet_does(tmp_path):
    from torchvision.models import resnet18
    from torchvision.transforms.functional import normalize

    torch.manual_seed(0)
    theirs, images = resnet18(), torch.rand(2, 48, 48)
    values = normalize(images[:, None].repeat(1, 3, 1, 1), [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    with torch.no_grad():
        theirs(values)  # which moves the running statistics
        safetensors.torch.save_file(theirs.eval().state_dict(), tmp_path / "model.safetensors")
        values = theirs.maxpool(theirs.relu(theirs.bn1(theirs.conv1(values))))
        for stage, ours in zip(
            [theirs.layer1, theirs.layer2, theirs.layer3], pretrained_backbone(str(tmp_path))(images), strict=True
        ):
            torch.testing.assert_close(ours, values := stage(values), atol=1e-4, rtol=1e-4)


def test_offline_it_says_how_to_do_without_the_hub(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(lmk.LmkError, match=r"could not download.*model\.heatmap\.backbone=FILE"):
        pretrained_backbone("nobody/nothing")


def test_another_file_is_refused(tmp_path):
    safetensors.torch.save_file({"x": torch.ones(1)}, tmp_path / "other.safetensors")
    with pytest.raises(lmk.LmkError, match="not a ResNet-18"):
        pretrained_backbone(str(tmp_path / "other.safetensors"))
    with pytest.raises(lmk.LmkError, match="no such file"):
        pretrained_backbone(str(tmp_path / "absent.safetensors"))
