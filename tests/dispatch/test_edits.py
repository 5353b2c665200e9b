"""What a compilation takes over from earlier ones, and from its own earlier starts."""

import gc
import linecache
import sys
import weakref
from types import ModuleType

import pytest

import letrec
from letrec.frontend import functions
from letrec.transforms import splitting


@pytest.fixture
def notebook(monkeypatch):
    """Runs a cell and gives the namespace. Its `parsed` lists what the front end has read."""
    module, lower = ModuleType("a_notebook"), functions._lower
    module.parsed = []
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setenv("LETREC_CACHE_MB", "0")
    monkeypatch.setattr(
        functions, "_lower", lambda f, *rest: module.parsed.append(f.__name__) or lower(f, *rest)
    )

    def run(text):
        name = f"<cell {hash(text)}>"
        monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(True), name))
        exec(compile(text, name, "exec"), vars(module))
        return module

    return run


def test_only_the_edited_function_is_parsed_again(notebook):
    notebook("def g(x):\n    return x + 1\n")
    cells = notebook("def h(x, k=2):\n    return k * x\ndef f(x):\n    return g(h(x))\n")
    f, old = letrec.jit(cells.f, target="interpret"), weakref.ref(cells.h)
    assert f(5) == 11
    cells.parsed.clear()
    notebook("def g(x):\n    return x + 2\n")
    assert (f(5), cells.parsed) == (12, ["g"])
    cells.h.__defaults__ = (3,)
    assert (f(5), cells.parsed) == (17, ["g", "h"])
    del f, cells.h, cells.f
    gc.collect()
    assert old() is None


def test_a_new_start_parses_nothing_again(notebook):
    cells = notebook(
        "def make(k):\n"
        "    def f(x):\n"
        "        table = {'a': k * x}\n"
        "        table[str(x)] = x\n"
        "        return len(table) + table['a']\n"
        "    return f\n"
    )
    cells.g = cells.make(2)
    notebook("def top(x, *, more=1):\n    return g(x) + more\n")
    assert letrec.jit(cells.top, target="interpret")(4) == cells.top(4)
    assert cells.parsed.count("top") == 1


def test_an_edit_leaves_the_text_of_most_pieces_alone(notebook, monkeypatch):
    for name, nodes in {"SHORTEST": 10, "_LONGEST": 60, "_TOO_LONG": 100}.items():
        monkeypatch.setattr(splitting, name, nodes)
    steps = (f"def g{k}(y):\n    return {k + 2} / (y * y + {k}.5) + 1 / y\n" for k in range(60))
    calls = "".join(f"    y = g{k}(y)\n" for k in range(60))
    f = letrec.jit(notebook(f"{''.join(steps)}def f(y):\n{calls}    return y\n").f)

    def pieces():
        entries = f.ir(1.0, stage="llvm").split("\n\n")
        return {text for text in entries if "_piece" in text.partition("\n")[0]}

    before = pieces()
    cells = notebook("def g2(y):\n    return 1 / (y + 1) + 1 / (y + 2) + 1 / (y + 3) + y * y\n")
    assert len(before & pieces()) > 0.6 * len(before) > 5
    assert f(1.0) == cells.f(1.0)
