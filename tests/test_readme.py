"""What the README shows works as it is shown."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
README = (ROOT / "README.md").read_text(encoding="utf-8")


def test_the_first_example_gives_cpythons_loss(tmp_path):
    script = tmp_path / "readme.py"
    script.write_text(re.search(r"```python\n(.*?)```", README, re.DOTALL)[1])
    names = runpy.run_path(str(script))
    node, params = names["Node"], names["params"]
    for tree in (node(0, node(1, 2)), node(node(node(2, 2), 1), 0), 1):
        loss, grads = names["step"](params, tree)
        assert loss == pytest.approx(names["encode"](params, tree).sum())
        assert list(grads) == list(params)
    assert len(names["step"].specializations) == 1


def test_ci_runs_the_readmes_test_command():
    (command,) = [line for line in README.splitlines() if "pytest" in line]
    assert command in (ROOT / ".ci" / "run").read_text()
