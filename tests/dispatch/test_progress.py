"""A long compilation says what it is working on, to someone who is watching."""

import sys
import threading

import pytest

import letrec
from letrec.host import progress


@pytest.mark.parametrize(
    ("is_terminal", "patience", "is_shown"),
    [(True, 0, True), (False, 0, False), (True, 600, False)],
)
def test_the_line_is_shown_and_wiped(is_terminal, patience, is_shown, capsys, monkeypatch):
    def double(x):
        return 2 * x

    double.__code__ = double.__code__.replace()  # a new definition, which shares no compiled code
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(progress, "PATIENCE", patience)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    assert letrec.grad(letrec.jit(double, target="interpret"))(1.0) == 2
    *lines, last, rest = ["", *capsys.readouterr().err.split("\r")]
    assert any("double): the pass 'differentiate'" in line for line in lines) == is_shown
    assert not last.strip() and not rest


def test_the_line_appears_during_a_step_that_cannot_report(capsys, monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE", 0)
    monkeypatch.setattr(progress, "_TICK", 0.001)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    shown, before = threading.Event(), threading.active_count()
    monkeypatch.setattr(sys.stderr, "flush", shown.set)
    with progress.showing_progress("f"):
        assert shown.wait(60)
    assert "letrec is compiling f: its types" in capsys.readouterr().err
    assert threading.active_count() == before
