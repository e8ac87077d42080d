"""Released config keys that have since been renamed. Hydra sees both names, and the rest of lmk only the new one."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf

from lmk.aliases import CONFIG_KEYS, released_key
from lmk.workflows.config.keys import flattened, method_keys, nested, override_values
from lmk.workflows.train.trainers import BUILT_IN


@cache
def aliases() -> dict[str, str]:
    """Each released key that has changed, and its current name."""
    return {released_key(key): key for key in method_keys() if released_key(key) != key}


def has_released_name(text: str) -> bool:
    """Whether some word of it is a part of a key that has been renamed.

    >>> has_released_name("model.descent.passes=3"), has_released_name("model.optimizer.batch_size=64")
    (True, False)
    """
    return not set(CONFIG_KEYS.values()).isdisjoint(re.findall(r"\w+", text))


def placeholders() -> dict[str, str]:
    """The bottom layer of a config. Each name refers to its twin, so overrides and interpolations can use either."""
    return {one: f"${{{other}}}" for pair in aliases().items() for one, other in (pair, pair[::-1])}


def resolved(config: DictConfig, overrides: Sequence[str]) -> dict[str, Any]:
    """Its values, under their current keys.

    ``conf/`` sets only current keys, so a value under a released one is the user's and wins, unless a later override
    sets the current one.
    """
    values, unset = cast(dict[str, Any], OmegaConf.to_container(config)), placeholders()
    if not isinstance(values.get("model"), dict) or aliases().keys().isdisjoint(flattened(values["model"], "model.")):
        return cast(dict[str, Any], OmegaConf.to_container(config, resolve=True))
    model = {key: value for key, value in flattened(values["model"], "model.").items() if value != unset.get(key, ...)}
    renamed = aliases() if model.get("model.name") in tuple(BUILT_IN) else {}
    order = {key: place for place, key in enumerate(override_values(overrides))}
    for old, new in renamed.items():
        if old in model and order.get(old, -1) >= order.get(new, -1):
            model[new] = model[old]
        if new in model:
            model[old] = unset[old]
    both = config.copy()
    OmegaConf.set_readonly(both, False)
    both.model = nested(model).get("model")
    values = cast(dict[str, Any], OmegaConf.to_container(both, resolve=True))
    return values | nested({k: v for k, v in flattened(values["model"] or {}, "model.").items() if k not in renamed})


def with_current_keys(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Of the flat settings that a run has stored."""
    renamed = aliases() if settings.get("model.name") in tuple(BUILT_IN) else {}
    return {renamed.get(key, key): value for key, value in settings.items()}


def with_released_keys(model: Mapping[str, Any]) -> dict[str, Any]:
    """A built-in model's settings, as the ``origin`` of a model file spells them."""
    return dict(nested({released_key(key): value for key, value in flattened(model, "model.").items()})["model"])
