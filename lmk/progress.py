"""How long jobs tell of their progress without printing."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """``done`` of the ``total`` steps of ``task`` are behind us."""

    task: str
    done: int
    total: int


# Receives Progress, and whatever richer events a trainer defines. It ignores those that it does not know.
Observer = Callable[[object], None]


def ignore(event: object) -> None:
    """The observer of those who don't care."""
