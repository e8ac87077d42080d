"""The errors and the warning that users see."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class LmkError(Exception):
    """The base of every error that a user can cause. Its message is one line: the place, the fault and the cure."""


class UnsupportedError(LmkError):
    """The model or the option is sound, but only the package lmk runs it, with PyTorch."""


def damaged(file: object, cause: object) -> LmkError:
    """The error for a model file that cannot be used."""
    return LmkError(f"{file}: damaged, or not a model file ({cause}); copy it again, or train again")


def require(condition: object, message: str) -> None:
    """Raise ``LmkError(message)`` unless the condition holds."""
    if not condition:
        raise LmkError(message)


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Put the place before the message of an error from code that does not know it."""
    try:
        yield
    except LmkError as error:
        raise LmkError(f"{place}: {error}") from error


def require_within(key: str, values: float | list[float] | list[int], least: float, most: float) -> None:
    """Of a setting that is one number, or a list of one or more."""
    each = values if isinstance(values, list) else [values]
    require(each and all(least <= value <= most for value in each), f"{key}={values}: give from {least:g} to {most:g}")


class LmkWarning(UserWarning):
    """Something that the user should know, though the job goes on."""


def warn(message: str) -> None:
    warnings.warn(message, LmkWarning, stacklevel=3)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def first_of(faults: Sequence[object]) -> str:
    """For a message of one line.

    >>> first_of(["a.jpg", "b.jpg", "c.jpg"])
    'a.jpg (and 2 more)'
    """
    return "".join(map(str, faults[:1])) + f" (and {len(faults) - 1} more)" * (len(faults) > 1)
