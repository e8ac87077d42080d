"""The error that users see."""


class LmkError(Exception):
    """The base of every error that a user can cause. Its message is one line: the place, the fault and the cure."""


def require(condition: object, message: str) -> None:
    """Raise ``LmkError(message)`` unless the condition holds."""
    if not condition:
        raise LmkError(message)


def require_within(key: str, values: float | list[float] | list[int], least: float, most: float) -> None:
    """Of a setting that is one number, or a list of one or more."""
    each = values if isinstance(values, list) else [values]
    require(each and all(least <= value <= most for value in each), f"{key}={values}: give from {least:g} to {most:g}")
