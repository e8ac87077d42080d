"""Composing a config from ``conf/`` with Hydra, and saying in one line why that failed."""

import os
import re
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from functools import cache
from itertools import zip_longest
from pathlib import Path
from typing import Any, cast

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.errors import ConfigCompositionException, HydraException, MissingConfigException, OverrideParseException
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException

import lmk
from lmk.errors import LmkError
from lmk.registry import all_registered, import_packages
from lmk.workflows.config.aliases import aliases, has_released_name, placeholders
from lmk.workflows.config.keys import flattened, nested, override_values

# Each group, and what its choices go with.
_GROUPS: dict[str, list[str]] = {"data": [], "model": [], "sparsity": ["model=sparse"], "pruning": ["model=pruning"]}
_TRAINING_GROUPS = "model", "sparsity", "pruning", "experiment"
_FOLDER_FLAGS = "-cd", "-cp", "--config-dir", "--config-path"
_COMMENT = re.compile(r"(^|\s)#[^\n{]*$", re.MULTILINE)  # with a brace, it may be quoted text that interpolates
REFERENCE = "docs/reference/configuration.md"
_hydra_lock = threading.Lock()


def config_folder() -> Path:
    """Inside the package once installed, and beside it in a checkout."""
    package = Path(lmk.__file__).resolve().parent
    return package / "conf" if (package / "conf").is_dir() else package.parent / "conf"


def compose_config(name: str, overrides: Sequence[str], with_aliases: bool = True) -> DictConfig:
    """What the command would get. A caller's own Hydra application is set aside meanwhile."""
    with one_line_errors(name, overrides), _hydra_lock:
        store_configs(overrides, with_aliases)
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


def store_configs(overrides: Sequence[str], with_aliases: bool = True) -> None:
    """Tell Hydra of what ``conf/`` does not hold: the aliases, and the models that users' packages register."""
    store = ConfigStore.instance()
    imports = override_values([each for each in overrides if "imports" in each]).get("imports")  # parsing is slow
    import_packages(map(str, imports) if isinstance(imports, list) else ())
    for name, kind in all_registered("model").items():
        defaults = cast(dict[str, Any], OmegaConf.to_container(OmegaConf.structured(kind.Settings)))
        store.store(name, {"name": name, **defaults}, group="model")
    store.repo.pop("aliases", None)
    if with_aliases and _may_need_aliases(overrides):
        store.store("released", nested(placeholders()), group="aliases", package="_global_")


def _may_need_aliases(overrides: Sequence[str]) -> bool:
    """They double the time that composing takes, so they are left out where no config can hold a released key."""
    files = (_COMMENT.sub("", file.read_text("utf-8", "replace")) for file in _config_files())
    stored = _stored_configs({group: each for group, each in ConfigStore.instance().repo.items() if group != "hydra"})
    text = "\n".join([*overrides, *files, *stored])
    flagged = any(each.startswith(_FOLDER_FLAGS) for each in sys.argv)  # where Hydra reads them, too
    elsewhere = flagged or "searchpath" in text or Plugins.instance().discover(SearchPathPlugin)
    return bool(elsewhere) or has_released_name(text)


def _config_files() -> Iterator[Path]:
    """Users of a checkout add their own, perhaps in a linked folder."""
    for folder, _, names in os.walk(config_folder(), followlinks=True):
        yield from (path for name in names if (path := Path(folder, name)).suffix == ".yaml" and path.is_file())


def _stored_configs(group: Mapping[str, Any]) -> Iterator[str]:
    for each in group.values():
        yield from _stored_configs(each) if isinstance(each, dict) else [str(each.node)]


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
    reason = f": {first_line(error.__cause__)}" if error.__cause__ else ""
    return f"{first_line(error)}{reason}; see {REFERENCE}"


def unknown_key(key: str) -> str:
    """The message for a key that the chosen config lacks."""
    owners, current = _owners_of_keys(), aliases().get(key, key)
    if having := dict.fromkeys(owner for each in owners if _is_within(each, current) for owner in owners[each]):
        return f"{key}: not an option here; it goes with {' or '.join(having)}"
    near = get_close_matches(key, [*owners, *aliases()], 1)
    return f"{key}: no such option; " + (
        f"did you mean {aliases().get(near[0], near[0])}?" if near else "--help lists them"
    )


def _is_within(key: str, group: str) -> bool:
    return f"{key}.".startswith(f"{group}.")


def _keys_by_choice() -> dict[str, list[str]]:
    """Composing is slow, so each config takes one choice from every group."""
    files = (sorted((config_folder() / group).glob("*.yaml")) for group in _GROUPS)
    keys: dict[str, list[str]] = {}
    for together in zip_longest(*files):
        choices = {file.parent.name: f"{file.parent.name}={file.stem}" for file in together if file}
        values = _values("train", list(choices.values()))
        for group, choice in choices.items():
            keys[" ".join([*_GROUPS[group], choice])] = list(flattened(values[group], f"{group}."))
    return dict(sorted(keys.items()))


@cache
def _owners_of_keys() -> dict[str, list[str]]:
    """Every key in ``conf/``, and the commands or choices that have it."""
    keys_by_owner = {
        f"lmk {command}": list(
            flattened({key: None if key in _GROUPS else value for key, value in _values(command).items()})
        )
        for command in ("train", "eval")
    }
    owners: dict[str, list[str]] = {}
    for owner, keys in (keys_by_owner | _keys_by_choice()).items():
        for key in keys:
            owners.setdefault(key, []).append(owner)
    return owners


def _values(command: str, overrides: Sequence[str] = ()) -> dict[str, Any]:
    return cast(dict[str, Any], OmegaConf.to_container(compose_config(command, overrides, with_aliases=False)))


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")
