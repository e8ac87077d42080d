"""The same as ``lmk train``."""

import sys

from lmk.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
