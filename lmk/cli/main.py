"""The ``lmk`` command."""

import errno
import io
import os
import sys
import warnings
from collections.abc import Sequence

import lmk
from lmk.cli import benchmark, label, labels, predict, results
from lmk.cli.startup import heavy_imports
from lmk.cli.stopping import unwinding_on_signals
from lmk.errors import LmkError, LmkWarning
from lmk.io.files import too_long

_WITH_FLAGS = {
    "predict": predict.run,
    "convert": labels.convert,
    "check": labels.check,
    "compare": results.compare,
    "export": results.export,
    "label": label.run,
    "benchmark": benchmark.run,
}

_USAGE = """\
usage: lmk predict PATH... [--model NAME|PATH] [--output FILE] [--draw DIR]
       lmk train [data=NAME] [model=NAME] [device=NAME] [seed=N] [output=DIR] [resume=true] [KEY=VALUE ...]
       lmk eval checkpoint=DIR|FILE|NAME data=NAME [output=DIR] [KEY=VALUE ...]
       lmk check ANNOTATIONS
       lmk convert IN OUT
       lmk compare RUN...
       lmk export MODEL OUT.onnx
       lmk label FOLDER [--port N] [--no-browser]
       lmk benchmark [--device D] [--output FILE.json]

Find landmarks on faces, or on anything else that is labelled.
`lmk COMMAND --help` lists every option."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. A user's mistake ends in one line."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):  # Windows gives a file or a pipe a code page that lacks most letters
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.simplefilter("always", LmkWarning)
        warnings.filterwarnings("ignore", module="pydicom")  # of flaws in headers, which name no file and do no harm
        warnings.showwarning = _show_warning
        return _run(*(sys.argv[1:] if arguments is None else arguments) or ["--help"])


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print("warning:", " ".join(str(message).splitlines()), file=sys.stderr)


def _run(command: str, *options: str) -> int:
    try:
        if command in ("-h", "--help"):
            print(_USAGE)
        elif command == "--version":
            print(f"lmk {lmk.__version__}")
        elif command in _WITH_FLAGS:
            with unwinding_on_signals():
                return _WITH_FLAGS[command](options)
        elif command in ("train", "eval"):
            with heavy_imports():  # not at the top: --help should not wait for Hydra
                from lmk.cli.jobs import run

            run(command, options)
        else:
            known = "predict, train, eval, check, convert, compare, export, label or benchmark"
            raise LmkError(f"{command}: no such command; use {known}")
    except BrokenPipeError:  # as after `| head`; Python would fail again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (LmkError, OSError) as error:
        named = isinstance(error, OSError) and error.errno == errno.ENAMETOOLONG and error.filename
        print("error:", " ".join((too_long(named) if named else str(error)).splitlines()), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    return 0
