import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from letrec.cli import main

PROGRAMS = Path(__file__).parent / "relay" / "programs"
FILES = {
    "m.rly": """
        def @main(%x: Tensor[(?), float32], %n: int32) { (%x * 2f, %n + 1) }
        def @turn(%xs: List[int32]) { @rev(%xs) }
        def @long() { @iterate(fn (%xs: List[int32]) { Cons(0, %xs) }, 3000)(Nil) }
        def @maker() { fn () { 1 } }
        def @share(%n: int32) { 1 / %n }""",
    "m.py": """
import dataclasses, letrec
@dataclasses.dataclass
class Fit:
    loss: float
def even(n): return n == 0 or odd(n - 1)
def odd(n): return n != 0 and even(n - 1)
def spare(): return 0
@letrec.jit
def fit(p, n): return Fit((p["w"] ** 2).sum()), even(n)
""",
    "broken.py": "def f(:",
    "n.json": "\ufeff7\r\n",
    "empty.npy": "",
}


@pytest.fixture
def letrec(tmp_path, monkeypatch, capsys):
    """Runs the command among the files above, and gives its status and what it wrote."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name, text in FILES.items():
        Path(name).write_text(text, encoding="utf-8")
    np.save("x.npy", np.float32([1, 2]))
    np.savez("all.npz", n=np.int32(7), x=np.float32([1, 2]))
    return lambda *args: (main([*map(str, args), "--prelude"]), *capsys.readouterr())


@pytest.mark.parametrize("args", [("[1, 2]", "7"), ("x.npy", "n.json"), ("all.npz",)])
def test_run_with_arguments(letrec, target, args):
    assert letrec("run", "m.rly", *args, "--target", target) == (0, "[[2.0, 4.0], 8]\n", "")


def test_data_as_json(letrec):
    def linked(a, b):
        return json.dumps({"Cons": [a, {"Cons": [b, {"Nil": []}]}]})

    assert letrec("run", "m.rly:turn", linked(1, 2))[1] == linked(2, 1) + "\n"
    assert letrec("run", "m.rly:long", "--target=interpret")[1].count("Cons") == 3000


def test_python_functions(letrec):
    assert letrec("run", "m.py:fit", '{"w": [1.5, 2]}', "3")[1] == '[{"loss": 6.25}, false]\n'
    assert json.loads(letrec("calls", "m.py:fit", "--json")[1]) == {
        "entries": ["fit", "spare"],
        "recursive": ["even", "odd"],
        "unreachable": ["spare"],
        "order": [["even", "odd"], ["spare"], ["fit"]],
    }


def test_calls(capsys):
    assert main(["calls", str(PROGRAMS / "dead_mutual_globals.rly"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == {
        "entries": ["main", "ping", "pong", "spin"],
        "recursive": ["ping", "pong", "spin"],
        "unreachable": ["ping", "pong", "spin"],
        "order": [["six"], ["ping", "pong"], ["spin"], ["seven"], ["choose"], ["main"]],
    }


def test_ir_and_drawings(letrec):
    assert "operator[multiply](%x, float32(2.0))" in letrec("ir", "m.rly")[1]
    assert "float32[:]" in letrec("ir", "m.rly", "all.npz", "--stage", "optimize")[1]
    assert "define " in letrec("ir", "m.py:even", "4", "--stage", "llvm")[1]
    assert letrec("draw", "m.rly:turn", "-o", "out.dot")[0] == 0
    assert "def @foldl" in (dot := Path("out.dot").read_text()) and "@share" not in dot


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["run", "absent.rly"], "absent.rly"),
        (["run", "m.rly:absent"], "no function `absent`"),
        (["run", "m.py"], "no function `main`"),
        (["run", "broken.py:f"], "SyntaxError"),
        (["run", "m.rly", "x.npy"], "needs an argument for %n"),
        (["run", "m.rly", "x.npy", "1.5"], "must be int32"),
        (["run", "m.rly", "[1,", "1"], "cannot read the argument '[1,'"),
        (["run", "m.rly", "empty.npy", "1"], "cannot read the argument 'empty.npy'"),
        (["run", "m.rly:share", "0"], "ZeroDivisionError"),
        (["run", "m.rly:maker", "--target=interpret"], "JSON cannot show"),
        (["calls", PROGRAMS / "error_scope.rly"], "error_scope.rly:6:49"),
    ],
)
def test_mistakes(letrec, args, cause):
    status, out, err = letrec(*args)
    assert (status, out) == (1, "") and cause in err and "Traceback" not in err


def test_as_a_module():
    command = [sys.executable, "-m", "letrec", "run", PROGRAMS / "mutual_globals.rly"]
    assert subprocess.check_output(command, text=True) == "[true, false, true]\n"
