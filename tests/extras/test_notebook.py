"""Cells that are run again after an edit, in a real IPython kernel."""

import ast
import pickle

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
