"""The recipe of lmk.blendshapes."""

import ctypes
import subprocess

import numpy as np
import torch
from matplotlib import cbook

import lmk_runtime
from lmk_runtime import BLENDSHAPES, core
from recipes.faces.acting import expressions
from recipes.faces.blendshapes import reader
from recipes.faces.expression_network import ExpressionNetwork, inputs_of
from recipes.faces.head_model import HeadModel
from recipes.faces.puppets import Puppets
from recipes.faces.work import Faces, generator_for
from runtime import build_core


def test_the_core_computes_what_was_trained(tmp_path):
    torch.manual_seed(0)
    meshes = 50 * (torch.randn(478, 3) + 0.05 * torch.randn(400, 478, 3))
    network = ExpressionNetwork(inputs_of(meshes).flatten(0, 1), 0.01)
    network.last.bias.data += 0.5
    (tables := tmp_path / "tables.c").write_text(network.c_source())
    sources = tables, build_core.CORE / "faces/blendshapes.c", '-DLMK_API=__attribute__((visibility("default")))'
    library = tmp_path / build_core.library_name()
    subprocess.run([*build_core.compiler(), *build_core.FLAGS, "-O2", "-shared", *sources, "-o", library], check=True)

    arrays = meshes[..., :2].contiguous().numpy(), meshes[..., 2].contiguous().numpy(), np.empty((400, 52), np.float32)
    points, depths, found = (ctypes.c_void_p(core.address(each)) for each in arrays)
    ctypes.CDLL(library).lmk_blendshapes(points, depths, ctypes.c_size_t(400), found)
    expected = network(inputs_of(meshes)).clamp(0, 1).detach()
    assert expected.std(0).min() > 0.015
    np.testing.assert_allclose(arrays[2], expected, atol=0.03)  # the tables hold bytes


def test_every_shape_but_the_tongue_is_acted_and_no_eye_looks_two_ways():
    generator = generator_for("test")
    values = expressions(torch.rand(4000, 2, generator=generator) * 2 - 1, generator)
    assert [name for name, each in zip(BLENDSHAPES, values.T, strict=True) if each.max() < 0.3] == ["tongueOut"]
    inward, outward = (values[:, BLENDSHAPES.index(f"eyeLook{way}Left")] for way in ("In", "Out"))
    assert not (inward * outward).any()


def test_the_expressions_of_a_new_persons_puppet_are_read_from_its_pictures(data_root, tmp_path):
    photo, file = cbook.get_sample_data("grace_hopper.jpg", False), data_root / "face3d/face.npz"
    points = torch.tensor(lmk_runtime.load("face68-open").predict(photo)[0].points)
    acts = Puppets(HeadModel(file), file).acted(Faces.of([photo] * 80, points.repeat(80, 1, 1)), generator_for("test"))
    pictures, values, points = zip(*acts, strict=True)
    files = [tmp_path / f"{number}.png" for number in range(80)]
    for picture, file in zip(pictures, files, strict=True):
        picture.save(file)
    meshes = reader("face478")(Faces.of(files, torch.stack(points)))
    found, values = lmk_runtime.blendshapes(meshes[..., :2], meshes[..., 2]), np.stack(values)
    for name in "jawOpen", "mouthSmileLeft", "eyeBlinkRight", "eyeLookOutLeft":
        at = BLENDSHAPES.index(name)
        assert np.corrcoef(found[:, at], values[:, at])[0, 1] > 0.5, name
