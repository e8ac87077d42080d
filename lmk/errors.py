"""The error that users see."""


class LmkError(Exception):
    """The base of every error that a user can cause. Its message is one line: the place, the fault and the cure."""


def require(condition: object, message: str) -> None:
    """Raise ``LmkError(message)`` unless the condition holds."""
    if not condition:
        raise LmkError(message)
