"""Finding a function's source."""

import runpy

import pytest
from scripts import load
from support import refusal

import letrec


def test_a_function_without_source_is_refused():
    assert "source of `<lambda>` is not available" in refusal(eval("lambda x: x"), 1)


@pytest.mark.parametrize(
    "edited",
    ["    if x:\n        x += 20\n        x *= 2\n", "    if x:\n        x += 1\n    x *= 2\n"],
)
def test_a_file_that_changed_after_import_is_refused(edited, tmp_path):
    path = tmp_path / "edited.py"
    path.write_text("def f(x):\n    if x:\n        x += 1\n        x *= 2\n    return x\n")
    module = load(path)
    path.write_text(f"def f(x):\n{edited}    return x\n")
    assert "has changed since it was imported" in refusal(module.f, 1)


@pytest.mark.parametrize("edited", ["g(b=x)", "g(a=-x)", "g(a=x"])
def test_an_edit_to_a_call_is_seen(edited, tmp_path):
    path, text = tmp_path / "edited.py", "def f(x):\n    return {}\ndef g(a=0, b=0): return a\n"
    path.write_text(text.format("g(a=x)"))
    module = load(path)
    path.write_text(text.format(edited) + "\n")
    assert "has changed since it was imported" in refusal(module.f, 1)


MOVED = """
class Base:
    def scale(self, x):
        return 2 * x
class Model(Base):
    __offset = 1
    def scale(self, x):
        return super().scale(x) + self.__offset
def make(k):
    return [lambda x: x + k, lambda x: Model().scale(x) * k][1]
"""


def test_definitions_that_have_moved_within_their_file_are_found(tmp_path):
    (path := tmp_path / "moved.py").write_text(MOVED)
    f = load(path).make(3)
    path.write_text("# a note\n# of\n# three lines\n" + MOVED)
    assert letrec.jit(f, target="interpret")(5) == f(5)


def test_generated_code_is_not_said_to_have_changed():
    names = {"__file__": __file__, "__name__": __name__, "__spec__": __spec__}
    exec(compile("def double(x):\n    return 2 * x\n", "made on the fly", "exec"), names)
    assert "source of `double` is not available" in refusal(names["double"], 1)


def test_source_may_have_a_byte_order_mark_crlf_and_tabs(tmp_path):
    path = tmp_path / "windows.py"
    path.write_bytes("\ufeffdef f(größe):\r\n\r\n\treturn größe + 1\r\n".encode())
    assert letrec.jit(load(path).f)(1) == 2


def test_two_lambdas_on_one_line():
    first, second = (lambda x: x + 1), (lambda x: lambda y: x * y)
    assert (letrec.jit(first)(2), letrec.jit(second(3))(2)) == (3, 6)


@pytest.mark.parametrize("head", ["", "class C:\n    @staticmethod\n"])
def test_a_function_far_down_a_file_keeps_its_lines(head, tmp_path):
    indent = "    " if head else ""
    text = "x = 0\n" * 3000 + f"{head}{indent}def f(n):\n{indent}    return 1 // n\n"
    (path := tmp_path / "long.py").write_text(text + ("f = C.f\n" if head else ""))
    with pytest.raises(ZeroDivisionError) as raised:
        letrec.jit(runpy.run_path(str(path))["f"])(0)
    assert raised.traceback[-1].lineno + 1 == text.count("\n")
