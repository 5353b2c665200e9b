"""Cells that are run again after an edit, in a real IPython kernel."""

import ast
import os
import pickle
import subprocess
import sys
import time

import pytest

manager = pytest.importorskip("jupyter_client.manager", reason="needs the `notebook` extra")
pytest.importorskip("ipykernel", reason="needs the `notebook` extra")

CLASS = """
@dataclass(frozen=True)
class Spring:
    stiffness: float
    def energy(self, x):
        return {} * self.stiffness * shape(x)
"""
FUNCTION = """
@letrec.jit
def total(spring, x):
    return spring.energy(x) + {} * x
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a cell, and gives the value of an expression afterwards."""
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    with manager.run_kernel(startup_timeout=120, cwd=tmp_path) as client:

        def run(cell, expression="None"):
            wanted = {"value": expression}
            reply = client.execute_interactive(cell, user_expressions=wanted, timeout=120)[
                "content"
            ]
            assert reply["status"] == "ok", reply
            value = reply["user_expressions"]["value"]
            assert value["status"] == "ok", value
            return ast.literal_eval(value["data"]["text/plain"])

        yield run


def test_a_new_definition_takes_effect_and_can_be_sent_elsewhere(run):
    run("import cloudpickle, letrec\nfrom dataclasses import dataclass")
    run("from collections import namedtuple\nPoint = namedtuple('Point', 'x')")
    run("def shape(x):\n    return x * x")
    run(CLASS.format(1))
    run(FUNCTION.format(0) + "force = letrec.grad(total, 1)")
    both = "total(Spring(2.0), 3.0), force(Spring(2.0), 3.0)"
    assert run("", both) == (18, 12)
    assert run("def shape(x):\n    return x * x * x", both) == (54, 54)
    assert run("old = Spring(2.0)" + CLASS.format(10), both) == (540, 540)
    assert run("", "total(old, 3.0)") == 54
    # As in CPython, `force` keeps the function that it was made from.
    assert run(FUNCTION.format(1), both) == (543, 540)

    # The cells are in no file, so their text has to go with the function.
    cell = "sent = cloudpickle.dumps(letrec.grad(lambda x: total(Spring(2.0), Point(x).x)))"
    assert pickle.loads(run(cell, "sent"))(3.0) == 541


MODEL = """
class Spring:
    def energy(self, x):
        if (x > 0 and
                x < 10):
            return {0} * x * x
        return 0.0

def total(x):
    return Spring().energy(x) + {0} * x
"""


def test_magics_reloads_and_future_imports(run, tmp_path):
    run("from __future__ import annotations\nimport letrec")
    run("def outer(x):\n    def square(y: float) -> float: return y * y\n    return square(x)")
    assert run("", "letrec.grad(outer)(3.0)") == 6

    run("%%time\n%pwd\ndef cube(x):\n    return x**3\nslope = letrec.grad(lambda x: cube(x))(2.0)")
    run("slopes = [slope]\n%time slopes.append(letrec.grad(lambda x: 5 * x)(1.0))")
    run("%timeit -n 1 -r1 slopes.append(letrec.grad(lambda x: 7 * x)(1.0))")
    assert run("%%timeit -n1 -r1 k = 8.0\nslopes.append(letrec.grad(lambda x: k * x)(1.0))") is None
    assert run("", "slopes") == [12, 5, 7, 8]
    assert pickle.loads(run("import cloudpickle", "cloudpickle.dumps(letrec.grad(cube))"))(1.0) == 3

    (path := tmp_path / "model.py").write_text(MODEL.format(1))
    run("%load_ext autoreload\n%autoreload 2")
    assert run("import model\nforce = letrec.grad(first := model.total)", "force(3.0)") == 7
    for factor in (2, 3):
        path.write_text(MODEL.format(factor))
        os.utime(path, (time.time() + 10 * factor,) * 2)
        assert run("pass", "letrec.grad(model.total)(3.0)") == 7 * factor
        assert run("", "force(3.0)") == run("", "(first(4.0) - first(2.0)) / 2")


MARIMO = """
import marimo

app = marimo.App()

@app.cell
def _():
    import letrec
    scale = 2.0
    return letrec, scale

@app.cell
def _(letrec, scale):
    _power = 3
    def _energy(x):
        return scale * x**_power
    print(letrec.grad(lambda x: _energy(x))(2.0))
    return

app.run()
"""


def test_a_marimo_notebook_as_a_script(tmp_path):
    pytest.importorskip("marimo", reason="needs the `notebook` extra")
    (path := tmp_path / "notebook.py").write_text(MARIMO)
    done = subprocess.run([sys.executable, path], capture_output=True, text=True, check=False)
    assert done.stdout == "24.0\n", done.stderr
