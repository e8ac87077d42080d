"""The ``lmk`` command."""

import sys
from collections.abc import Sequence

import lmk
from lmk.cli import predict
from lmk.errors import LmkError

_USAGE = """\
usage: lmk predict PATH... [--model NAME|PATH] [--output FILE] [--draw DIR]
       lmk train [data=NAME] [model=NAME] [device=NAME] [seed=N] [output=DIR] [KEY=VALUE ...]
       lmk eval checkpoint=DIR|FILE|NAME data=NAME [output=DIR] [KEY=VALUE ...]

Find landmarks on faces, or on anything else that is labelled.
`lmk COMMAND --help` lists every option."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. A user's mistake ends in one line."""
    command, *options = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        if command in ("-h", "--help"):
            print(_USAGE)
        elif command == "--version":
            print(f"lmk {lmk.__version__}")
        elif command == "predict":
            return predict.run(options)
        elif command in ("train", "eval"):
            from lmk.cli.jobs import run  # not at the top: --help should not wait for Hydra

            run(command, options)
        else:
            raise LmkError(f"{command}: no such command; use predict, train or eval")
    except (LmkError, OSError) as error:
        print("error:", " ".join(str(error).splitlines()), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    return 0
