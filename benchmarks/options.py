"""Time ``lmk train --help`` and a misspelt key, in CPU seconds on one thread, beside a bare Hydra application's help.

python benchmarks/options.py [--rounds 5]
"""

import argparse
import tempfile
from pathlib import Path

from labels import cpu_seconds

LMK = "import sys, lmk.cli.main; sys.stderr = sys.stdout; sys.exit(lmk.cli.main.main() != 1)"  # help exits by itself
PEER = "import hydra; hydra.main(None, None, '1.3')(lambda config: None)()"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        peer = cpu_seconds(rounds, Path(folder), PEER, "--help")
        print(f"{'a bare Hydra application --help':48}{peer:.2f} s")
        for options in ["--help"], ["model=fast", "model.optimiser.lr=0.1"]:
            seconds = cpu_seconds(rounds, Path(folder), LMK, "train", *options)
            print(f"{' '.join(['lmk train', *options]):48}{seconds:.2f} s, {seconds / peer:.1f} times the peer's")


if __name__ == "__main__":
    main()
