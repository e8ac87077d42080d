"""What the commands with flags share."""

import argparse
import glob
import os
from collections.abc import Iterable
from typing import NoReturn

from lmk.errors import LmkError


class Parser(argparse.ArgumentParser):
    """Its errors take one line, as all others do."""

    def __init__(self, command: str, description: str, add_help: bool = True) -> None:
        super().__init__(f"lmk {command}", description=description, add_help=add_help, allow_abbrev=False)

    def add_imports(self) -> None:
        meaning = "your package, if it registers parts of the model"
        self.add_argument("--import", action="append", default=[], dest="imports", metavar="PACKAGE", help=meaning)

    def error(self, message: str) -> NoReturn:
        raise LmkError(f"{message}; see {self.prog} --help")


def expanded(names: Iterable[str]) -> list[str]:
    """With ``*`` and ``?`` matched, since the shells of Windows leave that to each program. Brackets stay brackets."""

    def matches(name: str) -> list[str]:
        path = os.path.expanduser(name)
        return [] if os.path.lexists(path) else sorted(glob.glob(path.replace("[", "[[]")))

    return [match for name in names for match in matches(name) or [name]]
