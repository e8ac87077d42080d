"""The core under the address and undefined-behaviour sanitisers, which Zig does not ship, so the system's compiler
builds it. LMK_FUZZ=100000 fuzzes with that many files, and LMK_FUZZ_SEED with others."""

import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from lmk_runtime.core import Status
from runtime import build_core
from tests.support.model_mutations import mutations, with_lengths
from tests.support.random_models import HEADS, file_of, random_model, with_mesh

HERE = Path(__file__).parent
SANITISERS = "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not (shutil.which("cc") or os.environ.get("CI")), reason="needs Linux, and GCC or Clang"
)


@pytest.fixture(scope="module")
def exercise(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sanitised")
    command = ["cc", *build_core.FLAGS, "-O0", "-g1", *SANITISERS]
    sources = {}
    for source, instruction_set in build_core.units(build_core.host_target(), training=False):
        sources.setdefault(instruction_set, []).append(source)
    for instruction_set, files in sources.items():
        (folder / str(instruction_set)).mkdir()
        features = [f"-m{feature}" for feature in build_core.X86_SETS.get(instruction_set, ())]
        own = [f"-D{instruction_set}", *features] if instruction_set else [HERE / "exercise.c"]
        subprocess.run([*command, *own, "-c", *files], cwd=folder / str(instruction_set), check=True)
    linking = ["-Wl,--wrap=calloc", "-pthread", "-lm", "-o", folder / "exercise"]
    subprocess.run(["cc", *SANITISERS, *folder.glob("*/*.o"), *linking], check=True)

    def run(mode, files):
        with (folder / "printed").open("w+") as printed:
            with subprocess.Popen([folder / "exercise", mode], stdin=subprocess.PIPE, stdout=printed) as process:
                process.stdin.writelines(with_lengths(files))
            assert process.returncode == 0
            printed.seek(0)
            return printed.read().splitlines()

    return run


def test_any_image_and_box_are_safe_and_every_instruction_set_gives_the_same_bits(exercise):
    kinds = zip(HEADS * 2, [3, 2, 9, 5, 1], ["likeness", None, "likeness", "neural", "neural"], strict=False)
    files = [file_of(*random_model(seed, *kind, [2, 3, 2][: 1 + seed], size=32)) for seed, kind in enumerate(kinds)]
    files.append(file_of(*random_model(0, "projected", 3, "neural", "convolutional", size=32)))
    files.append(file_of(*with_mesh(*random_model(1, "neural", 5, "neural", [2, 3], size=32))))
    sets, digests = zip(*map(str.split, exercise("inputs", files)), strict=True)
    flags = Path("/proc/cpuinfo").read_text().split()
    assert set(sets) == {str(1 + ("avx2" in flags) + ("avx512_vnni" in flags))}
    assert len(set(digests)) == len(files)


def test_threads_share_a_model(exercise):
    assert exercise("threads", [file_of(*random_model(0, "neural", 3, "neural", [2, 3], size=32))]) == ["20"]


def test_any_allocation_may_fail(exercise):
    kinds = ("neural", 3, "neural", "convolutional"), ("interpolated", 3, "likeness", [2, 3])
    counts = exercise("memory", [file_of(*random_model(0, *kind, size=32)) for kind in kinds])
    assert len(counts) == 2
    assert min(map(int, counts)) > 40


def test_a_damaged_file_is_refused_or_is_safe_to_run(exercise):
    seed, count = int(os.environ.get("LMK_FUZZ_SEED", 0)), int(os.environ.get("LMK_FUZZ", 1000))
    statuses = Counter(Status(int(line)) for line in exercise("fuzz", mutations(seed, count)))
    print(statuses)
    assert statuses.total() == count
    assert set(statuses) <= {Status.OK, Status.DAMAGED, Status.NEWER_VERSION, Status.UNSUPPORTED}
    assert min(statuses[Status.OK], statuses[Status.DAMAGED]) > count / 10
