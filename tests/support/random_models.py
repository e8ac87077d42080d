"""Model files with random weights and awkward sizes, written from the format's description alone."""

import json
import zlib
from itertools import pairwise

import numpy as np
import safetensors.numpy

HEADS = "linear", "projected", "interpolated", "neural"


def random_model(seed, head, landmarks=7, confidence=None, locator=None, size=64):
    """The document and the tensors. A stage moves a point only a little.

    ``locator`` is the learners in each level of a boosted one, or else ``"convolutional"``.
    """
    generator = np.random.default_rng(seed)
    sampled = head in ("interpolated", "neural")
    points = np.sort(generator.choice(landmarks, (landmarks + 1) // 2 if sampled else landmarks, replace=False))
    count = len(points)

    def normal(*shape, spread=1.0):
        return (spread * generator.standard_normal(shape)).astype(np.float32)

    def under(prefix, tensors):
        return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}

    def layer(*shape, gain=1.0):
        row = *shape[:-2], 1, shape[-1]
        scale = np.abs(normal(*row, spread=gain / (74 * shape[-2] ** 0.5)))
        codes = generator.integers(-128, 128, shape, np.int8)
        return {"codes": codes, "scale": scale, "bias": normal(*row, spread=0.1 * gain)}

    def neural(gain):
        local, width = map(int, generator.integers(1, 40, 2))
        layers = {
            "local": layer(count, 128, local, gain=8),
            "wide": layer(count * local + 2 * landmarks, width),
            "deep": layer(width, width),
            "out": layer(width, 2 * landmarks, gain=gain),
            "direct": layer(count, local, 2, gain=gain),
        }
        return {"sampling_points": points} | {
            key: value for item in layers.items() for key, value in under(*item).items()
        }

    def output(inputs, spread):
        return {"weight": normal(inputs, 2 * count, spread=spread / inputs**0.5), "bias": normal(2 * count) / 100}

    def projected():
        dimensions = int(generator.integers(1, 20))
        return {"projection": normal(count, 128, dimensions)} | output(count * (dimensions + 2), 0.02)

    def interpolated():
        weights = normal(landmarks, count, spread=count**-0.5)
        return {"sampling_points": points, "weights": weights} | under("inner", projected())

    make = {
        "linear": lambda: output(128 * count, 0.2),
        "projected": projected,
        "interpolated": interpolated,
        "neural": lambda: neural(0.03),
    }[head]
    stages = [{"descriptor": "hog", "patch": 0.7 / 2**i, "level": 1 - i, "head": head} for i in range(2)]
    cascade = {"crop": {"extent": 1.5, "size": size}, "aligns": landmarks >= 3, "restarts": seed % 2, "stages": stages}
    tensors = {"mean": generator.uniform(-0.4, 0.4, (landmarks, 2)).astype(np.float32)}
    for number in range(len(stages)):
        tensors |= under(f"stages.{number}.head", make())
    if confidence == "neural":
        tensors |= under("confidence_head", neural(1))
        tensors["confidence_head.out.bias"] += np.tile(np.float32([-3, 1]), landmarks)
    elif confidence == "likeness":
        tensors |= {
            "confidence_head.usual": np.abs(normal(count, 128, spread=0.1)),
            "confidence_head.bias": normal(landmarks) - 3,
        }
        tensors |= {"confidence_head.nearest": generator.integers(0, count, landmarks)} if sampled else {}
        if seed % 2:
            tensors |= {
                "confidence_head.template": normal(count, 128, spread=count**-0.5),
                "confidence_head.offset": normal(1),
                "confidence_head.slopes": normal(count, 128, spread=0.3),
            }
    if confidence == "neural" and seed % 2:
        cascade["visibility_head"] = "neural"
        tensors |= under("visibility_head", neural(1))
    if confidence:
        cascade["confidence_head"] = confidence
        limits = {"least": np.float32([-9, -3, -9]), "most": np.float32([0, 0, -4])}
        tensors |= under("uncertainty", {"powers": normal(3, spread=0.1), "bias": normal(1, spread=0.1)} | limits)

    parts, tensors = [{"type": "cascade", **cascade}], under("cascade", tensors)
    if locator == "convolutional":
        parts.insert(0, {"type": locator, "aspect": 0.8})
        tensors |= {
            "convolutional.thresholds": np.float32([0, -1, -1]),
            "convolutional.framing": np.float32([0.1, -0.2, 0.1, 0]),
        }
        for name, layers in ("proposal", [(4, 4), (8, 2)]), ("refinement", [(8, 8), (3, 1), (2, 2)]):
            parts[0][name] = [stride for _, stride in layers]
            tensors |= under(f"convolutional.{name}", random_network(generator, [kernel for kernel, _ in layers]))
    elif locator:
        window, learners = 9 + 2 * int(generator.integers(6)), sum(locator)
        parts.insert(
            0, {"type": "boosted", "window": window, "levels": list(locator), "side": window - 2.5, "aspect": 0.8}
        )
        low = generator.integers(0, window, (1, learners, 2, 2))
        detectors = {
            "features": np.concatenate([low, generator.integers(low, window) + 1], 3),
            "binning": normal(1, learners, 2) + np.float32([5, 8]),
            "tables": normal(1, learners, 16),
            "thresholds": 1.3 * np.cumsum(locator, dtype=np.float32)[None] ** 0.5,
        }
        tensors |= under("boosted.detectors", detectors)
    scheme = {"names": [f'é"{k}' for k in range(landmarks)], "mirror_pairs": [], "outlines": [], "distances": {}}
    origin = {"loss": float("nan"), "limit": -float("inf"), "rate": 1e-07}
    return {"format_version": 3, "scheme": scheme, "parts": parts, "origin": origin, "terms": None}, tensors


def with_mesh(document, tensors, vertices=21, widths=(19, 33, 5)):
    """The same model, whose landmarks are now the control points of a random mesh."""
    generator, count = np.random.default_rng(vertices), len(mean := tensors["cascade.mean"])
    shares = generator.dirichlet(np.ones(min(count, 3)), vertices)
    neighbours = generator.integers(0, count, shares.shape)
    neighbours[:count] = np.arange(count)[:, None]
    mesh = {"mean": mean.copy(), "nearest": np.arange(count), "neighbours": neighbours}
    mesh |= {"weights": np.float32(1.5 * shares - 0.5 / shares.shape[1]), "shares": np.float32(shares)}
    mesh["error_gains"] = np.float32(generator.uniform(1, 2, vertices))
    for number, shape in enumerate(pairwise([2 * count, *widths, 4 * vertices])):
        gains = np.tile([0.01, 0.01, 0.2, 2], vertices) if number == len(widths) else np.ones(shape[1])
        mesh[f"layers.{number}.codes"] = generator.integers(-127, 128, shape, np.int8)
        mesh[f"layers.{number}.scale"] = np.float32(gains[None] / (74 * shape[0] ** 0.5))
        mesh[f"layers.{number}.bias"] = np.float32(gains * generator.standard_normal((1, shape[1])))
    parts = [*document["parts"], {"type": "mesh", "control_points": count, "layers": len(widths) + 1}]
    document = document | {"parts": parts, "scheme": {"names": list(map(str, range(vertices)))}}
    return document, tensors | {f"mesh.{name}": tensor for name, tensor in mesh.items()}


def random_network(generator, kernels):
    tensors, inputs = {}, 1
    for number, kernel in enumerate(kernels):
        outputs = 16 * int(generator.integers(1, 3))
        codes = generator.integers(-127, 128, (outputs, kernel, kernel, inputs), np.int8)
        if number == 0:  # a total of 0, or brightness would be all that it sees
            codes[:, kernel // 2 :] = -codes[:, : kernel // 2]
        scale = generator.uniform(0.5, 1.5, outputs) / (74 * kernel * inputs**0.5)
        tensors |= {f"layers.{number}.codes": codes, f"layers.{number}.scale": scale.astype(np.float32)}
        inputs = outputs
    weight = generator.standard_normal((5, inputs)) * np.c_[[1, 0.1, 0.1, 0.1, 0.3]] / inputs**0.5
    weight -= weight.mean(1, keepdims=True)
    return tensors | {"weight": np.float32(weight), "bias": np.float32([0.3, 0, 0, 0, 0.1]), "floor": np.float32([50])}


def file_of(document, tensors):
    """With the right checksum, unless the document has one of its own."""
    checksum = zlib.crc32(b"".join(tensors[name].tobytes() for name in sorted(tensors)))
    return safetensors.numpy.save(tensors, {"lmk": json.dumps({"checksum": checksum} | document)})
