"""spin searches every interleaving of the ring and of SA retirement."""

import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.long

MODEL = Path(__file__).with_name("pipeline.pml")


def search(folder, *defines):
    command = ["spin", *(f"-D{name}" for name in defines), "-search", "-O0", str(MODEL)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout


def test_no_interleaving_reorders_a_batch_frees_an_sa_in_use_or_sticks(tmp_path):
    report = search(tmp_path)
    assert "errors: 0" in report
    assert "Search not completed" not in report
    assert "max search depth too small" not in report


@pytest.mark.parametrize(
    "part", ["FULL_RING", "CLAIM", "STAMP", "OPEN_BATCH", "QUEUED", "EPOCH", "FENCE"]
)
def test_the_search_fails_without_each_safeguard(tmp_path, part):
    assert "assertion violated" in search(tmp_path, f"BREAK_{part}")
