"""Triton without a GPU. It reads TRITON_INTERPRET when imported, so each check has a process of its own."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.support.samples import ROOT


@pytest.mark.skipif(find_spec("triton") is None, reason="needs Triton")
@pytest.mark.parametrize(("check", "interpret"), [("parity", "1"), ("compilation", "0")])
def test_the_kernels(check, interpret, tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": interpret, "TRITON_CACHE_DIR": str(tmp_path)}
    environment["TRITON_DISABLE_LINE_INFO"] = "1"  # which compiles sooner
    subprocess.run([sys.executable, "-m", "tests.support.triton_checks", check], cwd=ROOT, env=environment, check=True)
