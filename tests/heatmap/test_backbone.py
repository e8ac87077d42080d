import pytest
import safetensors.torch
import torch
from torch.nn import functional

import lmk
from lmk.features.constants import WHITE
from lmk.heatmap.backbone import pretrained_backbone
from lmk.heatmap.hypercolumns import sampled
from lmk.heatmap.pretrained import normalised
from lmk.heatmap.random_networks import write_random_transformer
from lmk.heatmap.transformer import pretrained_transformer


def test_it_computes_what_torchvisions_resnet_does(tmp_path):
    from torchvision.models import resnet18
    from torchvision.transforms.functional import normalize

    torch.manual_seed(0)
    theirs, images = resnet18(), torch.randint(WHITE, [1, 48, 48])
    values = normalize(images[:, None].repeat(1, 3, 1, 1) / WHITE, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    with torch.no_grad():
        theirs(values)  # which moves the running statistics
        safetensors.torch.save_file(theirs.eval().state_dict(), tmp_path / "model.safetensors")
        values = theirs.maxpool(theirs.relu(theirs.bn1(theirs.conv1(values))))
        for stage, ours in zip(
            [theirs.layer1, theirs.layer2, theirs.layer3],
            pretrained_backbone(str(tmp_path))(normalised(images[0], 48)),
            strict=True,
        ):
            torch.testing.assert_close(ours, values := stage(values), atol=1e-4, rtol=1e-4)


def test_the_transformer_computes_dinov2s_equations(tmp_path):
    write_random_transformer(tmp_path / "model.safetensors", width=128, blocks=5)
    weights = safetensors.torch.load_file(tmp_path / "model.safetensors")
    pixels = torch.randint(WHITE, [56, 56], generator=torch.Generator().manual_seed(0))

    def layer(name, values):
        own = weights[f"{name}.weight"], weights[f"{name}.bias"]
        return (
            functional.layer_norm(values, [128], *own, 1e-6)
            if "norm" in name
            else values @ own[0].flatten(1).T + own[1]
        )

    patches = layer(
        "embeddings.patch_embeddings.projection", functional.unfold(normalised(pixels, 56), 14, stride=14)[0].T
    )
    values, outputs = (
        torch.cat([weights["embeddings.cls_token"][0], patches]) + weights["embeddings.position_embeddings"][0],
        [],
    )
    for block in (f"encoder.layer.{number}." for number in range(3)):
        seen = layer(block + "norm1", values)
        q, k, v = (layer(block + f"attention.attention.{x}", seen).view(17, 2, 64) for x in ("query", "key", "value"))
        mixed = torch.einsum("hij,jhc->ihc", (torch.einsum("ihc,jhc->hij", q, k) / 8).softmax(2), v).flatten(1)
        values = values + weights[block + "layer_scale1.lambda1"] * layer(block + "attention.output.dense", mixed)
        hidden = functional.gelu(layer(block + "mlp.fc1", layer(block + "norm2", values)))
        values = values + weights[block + "layer_scale2.lambda1"] * layer(block + "mlp.fc2", hidden)
        outputs.append(layer("layernorm", values[1:]).view(4, 4, 128))
    ours = pretrained_transformer(str(tmp_path), 4)(pixels)
    assert (ours - torch.cat([outputs[2], outputs[0]], 2)).abs().mean() < 1e-3


def test_maps_that_learn_are_sampled_as_frozen_ones_are():
    torch.manual_seed(0)
    values, places = torch.randn(3, 5, 5), torch.randn(40, 2)
    torch.testing.assert_close(sampled(values.clone().requires_grad_(), places), sampled(values, places))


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
