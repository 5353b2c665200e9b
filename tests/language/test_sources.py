"""Finding a function's source."""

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


def test_source_may_have_a_byte_order_mark_crlf_and_tabs(tmp_path):
    path = tmp_path / "windows.py"
    path.write_bytes("\ufeffdef f(größe):\r\n\r\n\treturn größe + 1\r\n".encode())
    assert letrec.jit(load(path).f)(1) == 2


def test_two_lambdas_on_one_line():
    first, second = (lambda x: x + 1), (lambda x: lambda y: x * y)
    assert (letrec.jit(first)(2), letrec.jit(second(3))(2)) == (3, 6)
