"""What the README shows works as it is shown."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
README = (ROOT / "README.md").read_text(encoding="utf-8")


def test_the_first_example_gives_the_slopes_of_cpythons_values(tmp_path):
    fluids = pytest.importorskip("fluids")
    script = tmp_path / "readme.py"
    script.write_text(re.search(r"```python\n(.*?)```", README, re.DOTALL)[1])
    names = runpy.run_path(str(script))

    def difference(f, step):
        return pytest.approx((f(step) - f(-step)) / (2 * step), rel=1e-6)

    def moved(name):
        params = names["params"]
        return lambda h: names["encode"](params | {name: params[name] + h}, [0, [1, 2]]).sum()

    for name in "embed", "w":
        assert names["by_params"][name].sum() == difference(moved(name), 1e-6)
    assert names["by_rate"] == pytest.approx(-2 * np.exp(-1), rel=1e-3)
    assert names["by_reynolds"] == difference(lambda h: fluids.friction_factor(1e5 + h, 1e-4), 1.0)


def test_ci_runs_the_readmes_test_command():
    (command,) = [line for line in README.splitlines() if "pytest" in line]
    assert command in (ROOT / ".ci" / "run").read_text()
