"""What torchrun starts in the tests: each process runs some commands, and notes how much of their work it did."""

import json
import os
import pkgutil
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

from lmk.cli.main import main

_REPLACED = {
    "lmk.locate.convolutional.training._FEWEST_ROUNDS": 2,
    "lmk.pruning.samples.AT_ONCE": 64,  # so that a few samples make several batches
    "lmk.pruning.training._BATCH_BYTES": 1 << 19,
    "lmk.report.board.Board.figure": lambda *_: b"",
    "lmk.report.overlays.extreme_cases": lambda *_: None,
}
_COUNTED = (
    "lmk.augment.renderer.Renderer.apply",
    "lmk.locate.convolutional.learner.NetworkLearner._loss",
    "lmk.pruning.detector_training.boost",
    "lmk.pruning.structured_svm.infer",
)


def work_of(command):
    """Run it, and return how often it called each piece of work that processes share."""
    calls = Counter()

    def counted(name):
        function = pkgutil.resolve_name(name)
        return lambda *arguments, **options: calls.update([name]) or function(*arguments, **options)

    with ExitStack() as patches:
        for name, value in (_REPLACED | {name: counted(name) for name in _COUNTED}).items():
            patches.enter_context(mock.patch(name, value))
        assert main(command) == 0
    return calls


if __name__ == "__main__":
    for port, command, notes in json.loads(sys.argv[1]):
        os.environ |= {"MASTER_PORT": str(port), "TORCHELASTIC_USE_AGENT_STORE": "False"}  # a new group for each
        Path(f"{notes}-{os.environ['RANK']}.json").write_text(json.dumps(work_of(command)))
