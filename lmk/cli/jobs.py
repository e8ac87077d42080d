"""``train`` and ``eval``, as Hydra applications. Help and mistakes in the options do not wait for PyTorch."""

import os
import sys
import traceback
from collections.abc import Sequence

from hydra._internal.utils import _run_hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.types import RunMode
from hydra.version import setbase
from omegaconf import DictConfig

from lmk.cli.parser import Parser
from lmk.cli.startup import heavy_imports
from lmk.errors import LmkError, require
from lmk.workflows.config.composition import config_folder, one_line_errors, store_configs, with_finetuning

_LIST_KEYS = ("data.exclude", "data.test", "data.train", "data.unlabelled")
_PATH_KEYS = (
    *_LIST_KEYS,
    "checkpoint",
    "data.images",
    "data.root",
    "data.scheme",
    "data.teacher",
    "init",
    "output",
    "predictions",
)
_TOPICS = "all", "config", "defaults", "defaults-tree", "plugins", "searchpath"


class _Mistake(BaseException):
    """Carries a user's error past Hydra, which would add a line of its own to any ``Exception``."""


def run(command: str, options: Sequence[str]) -> None:
    parser = _parser(command)
    flags, unknown = parser.parse_known_intermixed_args(options)
    if unknown:
        raise LmkError(f"{unknown[0]}: no such flag; options are written key=value, and --help lists them")
    overrides = [quote_path(option, flags.multirun) for option in flags.overrides]
    flags.overrides = with_finetuning(overrides) if command == "train" else overrides

    def application(config: DictConfig) -> float | None:
        with heavy_imports():
            from lmk.cli.job_tasks import evaluate, train

        try:
            return (train if command == "train" else evaluate)(config)
        except Exception as error:
            if HydraConfig.get().mode == RunMode.MULTIRUN:
                raise _reported(error) from None
            if isinstance(error, LmkError | OSError):
                raise _Mistake(error) from error
            raise

    os.environ["HYDRA_FULL_ERROR"] = "1"  # or it would print errors its own way
    setbase("1.3")
    try:
        with one_line_errors(command, overrides):
            store_configs(overrides)
            _run_hydra(flags, parser, application, str(config_folder()), command)
    except _Mistake as mistake:
        raise mistake.args[0] from None


def _parser(command: str) -> Parser:
    """Hydra's flags. ``hydra.main`` would read ``sys.argv``, with a parser that fails on Python 3.14."""
    parser = Parser(command, "Hydra's flags", add_help=False)
    parser.add_argument("overrides", nargs="*", help="GROUP=CHOICE or KEY=VALUE")
    parser.add_argument("--help", "-h", action="store_true", help="list the options")
    parser.add_argument("--hydra-help", action="store_true", help="list these flags")
    parser.add_argument("--resolve", action="store_true", help="with --cfg, resolve interpolations")
    parser.add_argument("--package", "-p", help="with --cfg, print only this group")
    parser.add_argument("--config-dir", "-cd", help="a further folder of configs")
    parser.add_argument("--config-path", "-cp", help="a folder in place of conf/")
    parser.add_argument("--config-name", "-cn", help=f"a config in place of {command}.yaml")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--run", "-r", action="store_true", help="run one job")
    mode.add_argument("--multirun", "-m", action="store_true", help="sweep over KEY=A,B")
    mode.add_argument("--cfg", "-c", choices=["job", "hydra", "all"], help="print the config")
    mode.add_argument("--info", "-i", nargs="?", const="all", choices=_TOPICS, help="print how it was composed")
    parser.set_defaults(shell_completion=False)
    return parser


def _reported(error: Exception) -> LmkError:
    """Hydra goes on with a sweep, and would tell of a failure only at its end."""
    state = HydraConfig.get()
    if not isinstance(error, LmkError | OSError):
        traceback.print_exception(error)
    swept = " ".join(state.overrides.task)
    print(f"error: run {state.job.num} ({swept}): {error}", file=sys.stderr, flush=True)
    return LmkError(f"run {state.job.num} failed: {error}. With resume=true, a sweep skips its finished runs")


def quote_path(option: str, sweep: bool) -> str:
    """Let a path pass Hydra's parser as it was typed. In a sweep or in [a list], commas part the paths.

    >>> quote_path("output=Flügel (1)", sweep=False)
    "output='Flügel (1)'"
    """
    key, equals, value = option.partition("=")
    if key.lstrip("+") not in _PATH_KEYS or not equals or value == "null":
        return option
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":  # already quoted for Hydra
        return option
    require(value, f"{key}=: the path is empty; give one")
    several = key in _LIST_KEYS and value[0] + value[-1] == "[]" and not os.path.exists(value)
    names = (
        [name.strip(" '\"") for name in value[1:-1].split(",")] if several else value.split(",") if sweep else [value]
    )
    paths = [os.path.expanduser(name).replace("${", "\\${") for name in names]
    quoted = ",".join(QuotedString(path, Quote.single).with_quotes() for path in paths)
    return f"{key}=[{quoted}]" if several else f"{key}={quoted}"
