"""``lmk benchmark``. Its imports wait, so that ``--help`` need not wait for torch."""

import json
from collections.abc import Sequence
from functools import partial

from lmk.cli.parser import Parser
from lmk.errors import require
from lmk.io.files import as_path, require_writable, write_atomically


def run(arguments: Sequence[str]) -> int:
    """The exit status is 1 if anything fails, even where lmk would work around that."""
    parser = Parser("benchmark", "Check lmk's kernels on this machine, and time prediction and training.")
    parser.add_argument("--device", metavar="D", help="cpu, cuda, cuda:N or mps; by default CUDA if there is one")
    parser.add_argument("--output", metavar="FILE.json", help="also write the results to this file")
    options = parser.parse_args(arguments)
    file = None if options.output is None else as_path(options.output)
    if file is not None:
        require(file.suffix.lower() == ".json" and not file.is_dir(), f"{file}: give a .json file")
        require_writable(file)

    from lmk.workflows.benchmark.report import run_benchmark

    results = run_benchmark(options.device, partial(print, flush=True))
    if file is not None:
        write_atomically(file, f"{json.dumps(results, indent=2)}\n".encode())
        print(f"written to {file}")
    return 1 if results["failures"] else 0
