import subprocess
import sys

import pytest

from programs import ROOT

pytestmark = pytest.mark.slow


def test_the_benchmark_runs_on_a_small_month():
    command = [sys.executable, ROOT / "scripts/bench", "--calls", "3000", "tenfold"]

    done = subprocess.run(command, capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stdout + done.stderr
    assert "| `report`, the first time |" in done.stdout
