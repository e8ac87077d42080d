"""The errors that users see. They are lmk-runtime's own, so that one ``except`` serves both packages."""

from lmk_runtime.errors import LmkError, LmkWarning, counted, first_of, naming, require, require_within, warn

__all__ = ["LmkError", "LmkWarning", "counted", "first_of", "naming", "require", "require_within", "warn"]
