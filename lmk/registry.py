"""What users' own packages add. A model file holds only the name, so loading never imports anything."""

from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any, TypeVar

from lmk.errors import LmkError, require

T = TypeVar("T")

BUILT_IN_NAMES = {
    "descriptor": ("hog",),
    "head": ("linear", "projected", "interpolated", "neural"),
    "model": ("linear", "sparse", "sdm", "pruning", "fast", "accurate", "hybrid", "finetune", "deep", "unet", "auto"),
    "locator": ("yunet",),
    "data": ("synthetic", "300w", "lfpw", "face9", "isbi", "custom"),
}
_added: dict[str, dict[str, Any]] = {kind: {} for kind in BUILT_IN_NAMES}


class Unregistered(LmkError):
    """Unlike a damaged file, this is mended by an import."""


def register(kind: str, name: str) -> Callable[[T], T]:
    """A decorator that adds a part of your own under a name.

    Args:
        kind: ``model`` for a subclass of ``lmk.Method``, ``locator`` for one of ``lmk.Locator``, ``data`` for one of
            ``lmk.DataSet``, or else ``descriptor`` or ``head`` for a part of a cascade's stages.
    """
    require(kind in BUILT_IN_NAMES, f"lmk.register({kind!r}, …): the kinds are {', '.join(BUILT_IN_NAMES)}")
    is_new = isinstance(name, str) and name and name not in BUILT_IN_NAMES[kind]
    require(is_new, f"{name!r}: give the {kind} a name of its own")

    def add(part: T) -> T:
        _added[kind][name] = part
        return part

    return add


def registered(kind: str, name: str) -> Any:
    if name not in _added[kind]:
        cure = "import the package that adds it (in a command: imports=[PACKAGE], or --import PACKAGE)"
        raise Unregistered(f"no {kind} named {str(name)[:40]!r} is registered; {cure}")
    return _added[kind][name]


def all_registered(kind: str) -> dict[str, Any]:
    return dict(_added[kind])


def name_of(kind: str, part: object) -> str:
    names = [name for name, each in _added[kind].items() if each is part]
    require(names, f"{part!r} is not registered; decorate it with lmk.register({kind!r}, NAME)")
    return names[0]


def import_packages(names: Iterable[str]) -> None:
    """Those that the user named in a command."""
    for name in names:
        try:
            import_module(name)
        except (ImportError, ValueError, TypeError) as error:
            raise LmkError(
                f"{name}: cannot import it ({error}); install it, or add its folder to PYTHONPATH"
            ) from error
