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
    "typed.py": """
from __future__ import annotations
import dataclasses, enum
from collections.abc import Sequence
from typing import NamedTuple
import numpy as np
from numpy.typing import NDArray
class Mode(enum.Enum):
    FAST = 1
class Point(NamedTuple):
    x: float
    y: float = 0.5
@dataclasses.dataclass
class Tree:
    value: float
    rest: list[Tree]
def same(x): return x
def parts(z): return z.real, z.imag
def doubled(
    a: list[float], b: tuple[int, str], c: NDArray[np.float32], d: Unknown, *e: Sequence[list]
): return a * 2, b * 2, c * 2, d * 2, e[0] * 2
def scalars(a: float, b: int, c: float | int, d: str, e: str | None, f: Mode):
    return a, b, c, d, e, f.value
def objects(p: Point, tree: Tree, table: dict[int, set[int]]):
    return p.y, tree.rest[0].value, len(table[7])
def joined(x: list[float], n: int): return x * n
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


def test_a_number_may_be_spelled_in_any_way(letrec):
    for text in ["-1e-3", "-.5", "5.", "+3", "-1_000", "-0x10", "007", "-inf", "-Infinity", "nan"]:
        number = {"-0x10": -16, "+3": 3, "-1_000": -1000, "007": 7}.get(text) or float(text)
        assert letrec("run", "typed.py:same", text)[1] == json.dumps(number) + "\n"
    assert letrec("run", "typed.py:same", "[.5, -inf, 1.]")[1] == "[0.5, -Infinity, 1.0]\n"
    assert letrec("run", "typed.py:parts", "--target", "interpret", "-1-2j")[1] == "[-1.0, -2.0]\n"
    assert letrec("run", "m.rly", "[1,]", "--target=interpret", "-0b1")[1] == "[[2.0], 0]\n"


@pytest.mark.parametrize(
    ("args", "result"),
    [
        (
            ["doubled", "[1]", '[2, "b"]', "[3]", "[4]", "[[5]]"],
            [[1.0, 1.0], [2, "b", 2, "b"], [6.0], [8], [[5], [5]]],
        ),
        (["scalars", "1", "1e3", "2", "-3", "null", "FAST"], [1.0, 1000, 2, "-3", None, 1]),
        (
            ["objects", "[1]", '{"value": 1, "rest": [[2, []]]}', '{"7": [1, 1]}'],
            [0.5, 2.0, 1],
        ),
        (["joined", "x.npy", "2"], [1.0, 2.0] * 2),
        (["joined", "all.npz"], [1.0, 2.0] * 7),
    ],
)
def test_arguments_follow_annotations(letrec, args, result):
    done = letrec("run", f"typed.py:{args[0]}", *args[1:], "--target=interpret")
    assert done == (0, json.dumps(result) + "\n", "")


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
        (["run", "typed.py:joined", "[1]", "1.5"], "1.5 does not suit the annotation int"),
        (["run", "typed.py:joined", "3", "1"], "3 does not suit the annotation list[float]"),
        (["run", "typed.py:same", "word"], "not a number, JSON or a literal"),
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
