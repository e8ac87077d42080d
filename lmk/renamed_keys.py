"""The config keys that the first release spelt otherwise. Its runs and models record them, and an error names them."""

from collections.abc import Mapping
from typing import Any

# At any depth under ``model``. An old name follows its parent's current one, where it would not tell alone.
_CURRENT = {
    "copying": "augmentation",
    "augmentation.wobble": "elastic_deformation",
    "augmentation.balance": "pose_balance",
    "augmentation.turn": "pose_deformation",
    "judge": "confidence",
    "confidence.local": "local_width",
    "confidence.decoys": "negatives",
    "copies": "samples",
    "starts": "initial_shapes",
    "framing": "jitter",
    "model.locals": "local_widths",
    "model.borrowed_error": "perturbation",
    "model.sites": "sampling_points",
    "descent": "optimizer",
    "optimizer.batch": "batch_size",
    "optimizer.passes": "epochs",
    "optimizer.rate": "lr",
    "optimizer.blend": "mixup",
    "optimizer.decay": "weight_decay",
    "looks": "photometric",
    "passes": "max_iterations",
}


def current_key(key: str) -> str:
    """Today's spelling of a built-in model's dotted key.

    >>> current_key("model.judge.descent.rate")
    'model.confidence.optimizer.lr'
    """
    parent, _, name = key.rpartition(".")
    if not key.startswith("model."):
        return key
    parent = current_key(parent)
    return f"{parent}.{_CURRENT.get(parent.rpartition('.')[2] + '.' + name) or _CURRENT.get(name, name)}"


def with_current_keys(settings: Mapping[str, Any], group: str = "model") -> dict[str, Any]:
    """A built-in model's nested settings."""
    renamed = {current_key(f"{group}.{name}"): value for name, value in settings.items()}
    return {
        key.rpartition(".")[2]: with_current_keys(value, key) if isinstance(value, Mapping) else value
        for key, value in renamed.items()
    }
