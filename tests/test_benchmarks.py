"""The benchmark command runs, and its checks can fail."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

BENCHMARKS = Path(__file__).parent.parent / "benchmarks"


@pytest.mark.slow
def test_speed_gives_a_time_for_each_peer_task_and_amount_of_work():
    options = ["soft_dtw", "--peers", "cpython", "--size", "1", "--rounds", "1", "--no-memory"]
    output = subprocess.check_output([sys.executable, BENCHMARKS / "speed.py", *options], text=True)
    sections = dict(re.findall(r"^## (\S+)\n([^#]*)", output, re.MULTILINE))
    time = r" \**[\d.,]+\** \|"
    for suffix in ("", "-more"):
        assert re.search(rf"letrec \|\n.*\n\| `soft_dtw` \|{time}\n", sections[f"gradient{suffix}"])
        assert re.search(
            rf"CPython \|\n.*\n\| `soft_dtw` \|{time * 2}\n", sections[f"value{suffix}"]
        )
    assert re.search(r"`soft_dtw` \| [\d.]+x \| [\d.]+x \|", sections["growth"])


def test_a_wrong_result_stops_a_benchmark():
    checks, x = runpy.run_path(str(BENCHMARKS / "checks.py")), np.arange(3.0)
    checks["require_slope"]("it", 2 * x, lambda x: x @ x, x)
    with pytest.raises(SystemExit, match="it gives the slope"):
        checks["require_slope"]("it", x, lambda x: x @ x, x)
    for got, wanted in [(x + 1e-5, x), (np.nan, 1.0), (10**15 + 1, 10**15)]:
        with pytest.raises(SystemExit, match="it is off"):
            checks["require_close"]("it", got, wanted)
