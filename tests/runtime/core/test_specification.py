"""A second reader, written from forward-pass.md and model-file.md alone, must find what the core finds."""

import math

import numpy as np
import pytest
import safetensors.numpy

import lmk
import lmk_runtime
from tests.support.manual import examples_of, run
from tests.support.random_models import file_of, random_model
from tests.support.samples import ROOT

BOX = np.float32([55, 35, 120, 105])


def pyramid(photo, centre, side, extent, size):
    step = side * extent / size

    def shares(middle, length):
        lows = middle + step * (np.arange(size) - (size - 1) / 2) - max(step, 1) / 2
        edges = np.r_[-np.inf, np.arange(length - 1) + 0.5, np.inf]
        return np.diff(np.clip((edges - lows[:, None]) / max(step, 1), 0, 1))

    grey = photo @ [0.299, 0.587, 0.114] * 128
    level = np.round(shares(centre.imag, len(grey)) @ grey @ shares(centre.real, grey.shape[1]).T)
    while len(level) > 2:
        yield level
        for _ in range(2):
            padded = np.pad(level, [(1, 1), (0, 0)], "edge")
            level = sum(weight * padded[i : i + len(level) : 2] for i, weight in enumerate([1, 3, 3, 1])).T
        level = (level + 32) // 64


def hog(level, frame, point, pixel, extent):
    n, t = len(level), np.array([point.real, point.imag]) / pixel / 2 - 4.25
    i, j = (2 * math.floor(each) + np.arange(-1, 21) for each in t)
    places = (frame[0] * pixel * (i + 1j * j[:, None]) + frame[1]) * n / extent
    x, y = (np.clip(each + (n - 1) / 2, 0, n - 1 - 1e-9) for each in (places.real, places.imag))
    corners = [(np.floor(x) + right, np.floor(y) + down) for right in (0, 1) for down in (0, 1)]
    g = sum(level[v.astype(int), u.astype(int)] * (1 - abs(x - u)) * (1 - abs(y - v)) for u, v in corners)
    dx, dy, parts = g[1:-1, 2:] - g[1:-1, :-2], g[2:, 1:-1] - g[:-2, 1:-1], []
    for _ in range(4):
        parts += [np.maximum(dx - abs(dy), 0), 2**0.5 * np.maximum(np.minimum(dx, dy), 0)]
        dx, dy = dy, -dx
    blocks = np.reshape(parts, (8, 10, 2, 10, 2)).sum((2, 4))
    gaps = [math.floor(each) + np.arange(10) - (each + 1 + 2 * np.arange(4)[:, None]) for each in t]
    across, down = np.maximum(1 - np.abs(gaps) / 2, 0)
    sums = np.einsum("ry,oyx,cx->rco", down, blocks, across).ravel()
    return np.sqrt(sums / (sums.sum() + 1638.4))


def head(kind, tensors, prefix, features, offsets):
    """Points are complex numbers."""
    own, flat = {key.removeprefix(prefix): each for key, each in tensors.items()}, offsets.view(float)
    if kind == "linear":
        return (features.ravel() @ own["weight"] + own["bias"]).view(complex)
    if kind == "projected":
        projected = np.einsum("kf,kfd->kd", features, own["projection"])
        return (np.r_[projected.ravel(), flat] @ own["weight"] + own["bias"]).view(complex)
    if kind == "interpolated":
        moves = head("projected", tensors, prefix + "inner.", features, offsets[own["sampling_points"]])
        return own["weights"] @ (offsets[own["sampling_points"]] + moves) - offsets

    def layer(name, x):
        return x @ (own[f"{name}.codes"] * own[f"{name}.scale"]) + own[f"{name}.bias"]

    gelu = np.vectorize(lambda x: x * (1 + math.erf(x / 2**0.5)) / 2)
    local = np.maximum(layer("local", features[:, None]), 0)
    h = gelu(layer("wide", np.r_[local.ravel(), 16 * flat]))
    outputs = layer("out", h + gelu(layer("deep", h))).ravel().view(complex)
    outputs[own["sampling_points"]] += layer("direct", local).ravel().view(complex)
    return outputs


def predict(cascade, tensors, photo):
    mean, centre = tensors["cascade.mean"] @ [1, 1j], complex(*(BOX[:2] + BOX[2:]) / 2)
    side = math.sqrt((BOX[2:] - BOX[:2]).prod())
    levels, frame, shape, path = list(pyramid(photo, centre, side, **cascade["crop"])), (1, 0), mean, 0
    for turn in range(-cascade["restarts"], len(cascade["stages"])):
        stage, prefix = cascade["stages"][max(turn, 0)], f"cascade.stages.{max(turn, 0)}.head."
        if cascade["aligns"]:
            factor, shift = np.linalg.lstsq(np.c_[mean, np.ones(len(mean))], shape)[0]
            frame, shape = (frame[0] * factor, frame[0] * shift + frame[1]), (shape - shift) / factor
        shape = shape if turn > 0 else mean
        lattice = stage["patch"] / 16, cascade["crop"]["extent"]
        points = shape[tensors.get(prefix + "sampling_points", ...)]
        features = np.array([hog(levels[stage["level"]], frame, point, *lattice) for point in points])
        moves = head(stage["head"], tensors, prefix, features, shape - mean)
        shape, path = shape + moves, path + (turn > 0) * abs(frame[0] * moves).mean()

    if cascade["confidence_head"] == "neural":
        outputs = head("neural", tensors, "cascade.confidence_head.", features, shape - mean)
        e, score = outputs.real, 1 / (1 + math.exp(-outputs.imag.mean()))
    else:
        gaps = features - tensors["cascade.confidence_head.usual"]
        d = np.square(gaps).sum(1) * np.exp((gaps * tensors.get("cascade.confidence_head.slopes", 0)).sum(1)) + 1e-4
        e = (
            np.log(d[tensors.get("cascade.confidence_head.nearest", ...)]) / 2
            + np.log(d.mean())
            + tensors["cascade.confidence_head.bias"]
        )
        vote = (features * tensors["cascade.confidence_head.template"]).sum() + tensors[
            "cascade.confidence_head.offset"
        ]
        score = 1 / (1 + math.exp(-vote[0]))
    if "cascade.uncertainty.bias" in tensors:
        powers, least, most, bias = (
            tensors[f"cascade.uncertainty.{name}"] for name in ("powers", "least", "most", "bias")
        )
        measures = np.array([np.exp(np.minimum(e, 0)).mean(), abs(shape - mean).mean(), path / abs(frame[0])])
        e = e + powers @ np.clip(np.log(measures + 1e-4), least, most) + bias
    points = centre + side * (frame[0] * shape + frame[1])
    return np.c_[points.real, points.imag], score, np.exp(np.minimum(e, 0)) * abs(frame[0]) * side


@pytest.mark.parametrize("kind", ["face68-fast", "linear", "projected", "interpolated"])
def test_the_manual_is_enough_to_run_a_model(kind, photo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if kind.startswith("face"):
        lmk.load(kind, "cpu").save(tmp_path)
    else:
        (tmp_path / "model.safetensors").write_bytes(file_of(*random_model(1, kind, 9, "likeness")))
    content = (tmp_path / "model.safetensors").read_bytes()
    names = run(*examples_of(ROOT / "docs/reference/model-file.md"))
    assert names["mean_shape"].shape == (len(names["description"]["scheme"]["names"]), 2)

    points, score, errors = predict(names["description"]["parts"][-1], safetensors.numpy.load(content), photo)
    (found,) = lmk_runtime.Model(content).predict(photo, BOX)
    np.testing.assert_allclose(found.points[0], points, atol=0.02, rtol=0)
    np.testing.assert_allclose(found.scores[0], score, atol=1e-3)
    np.testing.assert_allclose(found.expected_errors[0], errors, rtol=0.01)
