"""The same as ``lmk eval``."""

import sys

from lmk.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["eval", *sys.argv[1:]]))
