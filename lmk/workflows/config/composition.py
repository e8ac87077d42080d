"""Composing a config from ``conf/`` with Hydra, and saying in one line why that failed."""

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any, cast

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import ConfigCompositionException, HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, InterpolationKeyError, OmegaConfBaseException

import lmk
from lmk.errors import LmkError
from lmk.registry import all_registered, import_packages
from lmk.renamed_keys import current_key
from lmk.workflows.config.keys import flattened, override_values

# Each group, and what its choices go with.
_GROUPS: dict[str, list[str]] = {"data": [], "model": [], "sparsity": ["model=sparse"], "pruning": ["model=pruning"]}
_TRAINING_GROUPS = "model", "sparsity", "pruning", "experiment"
REFERENCE = "docs/reference/configuration.md"
_hydra_lock = threading.Lock()


def config_folder() -> Path:
    """Inside the package once installed, and beside it in a checkout."""
    package = Path(lmk.__file__).resolve().parent
    return package / "conf" if (package / "conf").is_dir() else package.parent / "conf"


def compose_config(name: str, overrides: Sequence[str]) -> DictConfig:
    """What the command would get. A caller's own Hydra application is set aside meanwhile."""
    with one_line_errors(name, overrides), _hydra_lock:
        store_configs(overrides)
        outer, GlobalHydra.instance().hydra = GlobalHydra.instance().hydra, None
        try:
            with initialize_config_dir(str(config_folder()), version_base="1.3"):
                return compose(name, list(overrides))
        finally:
            GlobalHydra.instance().hydra = outer


def with_finetuning(overrides: Sequence[str]) -> list[str]:
    """With an initial model, ``model=finetune`` takes the place of the default, ``model=linear``.

    >>> with_finetuning(["model=linear", "init=face68"])
    ['model=finetune', 'init=face68']
    """
    given = dict(each.lstrip("+").partition("=")[::2] for each in overrides)
    if given.get("init", "null") == "null" or given.get("model", "linear") != "linear":
        return list(overrides)
    kept = [each for each in overrides if each != "model=linear"]
    place = next(place for place, each in enumerate(kept) if each.lstrip("+").startswith("init="))
    return [*kept[:place], "model=finetune", *kept[place:]]  # among the overrides, wherever the flags stand


def store_configs(overrides: Sequence[str]) -> None:
    """Tell Hydra of what ``conf/`` does not hold: the models that users' packages register."""
    store = ConfigStore.instance()
    imports = override_values([each for each in overrides if "imports" in each]).get("imports")  # parsing is slow
    import_packages(map(str, imports) if isinstance(imports, list) else ())
    for name, kind in all_registered("model").items():
        defaults = cast(dict[str, Any], OmegaConf.to_container(OmegaConf.structured(kind.Settings)))
        store.store(name, {"name": name, **defaults}, group="model")


@contextmanager
def one_line_errors(command: str = "", overrides: Sequence[str] = ()) -> Iterator[None]:
    """Hydra's errors run to many lines, and for a misspelt key they suggest adding it."""
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise LmkError(_explain(error, command, overrides)) from error


def _explain(error: Exception, command: str, overrides: Sequence[str]) -> str:
    if isinstance(error, MissingConfigException) and error.options:
        choice = str(error.missing_cfg_file).replace("/", "=", 1)
        return f"{choice}: no such choice; use one of {', '.join(error.options)}"
    if isinstance(error, OverrideParseException):
        return f"{error.override}: cannot parse this option; write key=value, and quote a value with special characters"
    if isinstance(error, ConfigCompositionException):
        if isinstance(cause := error.__cause__, ConfigAttributeError | ConfigKeyError):
            typed = (key for key in override_values(overrides) if _is_within(key, str(cause.full_key)))
            return unknown_key(next(typed, str(cause.full_key)))
        # Of the two commands, only train has these groups.
        if command == "eval" and (misplaced := [key for key in override_values(overrides) if key in _TRAINING_GROUPS]):
            return unknown_key(misplaced[0])
    if isinstance(error, InterpolationKeyError) and (key := re.search("'(.+?)' not found", str(error))):
        return unknown_key(key[1])
    reason = f": {first_line(error.__cause__)}" if error.__cause__ else ""
    return f"{first_line(error)}{reason}; see {REFERENCE}"


def unknown_key(key: str) -> str:
    """The message for a key that the chosen config lacks."""
    owners, current = _owners_of_keys(), current_key(key)
    if having := dict.fromkeys(owner for each in owners if _is_within(each, current) for owner in owners[each]):
        if current != key:
            return f"{key}: this key has been renamed; write {current}"
        return f"{key}: not an option here; it goes with {' or '.join(having)}"
    if current.startswith("model.locator.") and not _is_within(current, "model.locator.network"):
        cure = f"leave it out, or use model.locator.network.{'samples' if current.endswith('samples') else 'KEY'}"
        return f"{key}: the keys there were the boosted locator's, which lmk no longer trains; {cure}"
    near = get_close_matches(current, owners, 1)
    return f"{key}: no such option; " + (f"did you mean {near[0]}?" if near else "--help lists them")


def _is_within(key: str, group: str) -> bool:
    return f"{key}.".startswith(f"{group}.")


def method_keys() -> list[str]:
    """Every key that some choice of ``model=``, ``sparsity=`` or ``pruning=`` has."""
    return [key for key in _owners_of_keys() if key.startswith(("model.", "sparsity.", "pruning."))]


@cache
def _owners_of_keys() -> dict[str, list[str]]:
    """Every key in ``conf/``, and the commands or choices that have it."""
    keys = {f"lmk {command}": _keys_in(config_folder() / f"{command}.yaml", "") for command in ("train", "eval")}
    for group, needs in _GROUPS.items():
        for file in sorted((config_folder() / group).glob("*.yaml")):
            keys[" ".join([*needs, f"{group}={file.stem}"])] = _keys_in(file, f"{group}.")
    owners: dict[str, list[str]] = {}
    for owner, own in keys.items():
        for key in own:
            owners.setdefault(key, []).append(owner)
    return owners


def _keys_in(file: Path, prefix: str) -> list[str]:
    """With those of the files that it builds on. Having Hydra compose every choice would take a second."""
    text, keys = file.read_bytes(), []
    values, prefix = yaml.safe_load(text) or {}, "" if text.startswith(b"# @package _global_") else prefix
    for default in values.pop("defaults", []):
        if isinstance(default, dict):
            keys += [group for group in default if group in _TRAINING_GROUPS or group == "data"]
        elif default != "_self_":
            name, _, package = default.partition("@")
            base = config_folder() / name[1:] if name.startswith("/") else file.parent / name
            keys += _keys_in(base.with_suffix(".yaml"), prefix if package in ("", "_here_") else f"{prefix}{package}.")
    values.pop("hydra", None)
    return [*keys, *flattened(values, prefix)]


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")
