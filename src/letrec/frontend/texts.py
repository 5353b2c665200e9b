"""The texts in which a function may have been written."""

import ast
import inspect
import linecache
import re
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType

RECEIVED: dict[str, None] = {}
"""The texts that have come with pickled functions."""

_joined: dict[int, tuple[list[str], str]] = {}
"""The last file, which each of its thousands of functions would otherwise join again."""
_MAX_OPTIONS = 12
_MAGIC_LINE = re.compile(r"^([ \t]*)[%!].*", re.MULTILINE)


def text_around(function: FunctionType) -> str:
    """The file or cell that a function names as its own, or else nothing."""
    file = function.__code__.co_filename
    if file.startswith("<frozen "):
        file = function.__globals__.get("__file__", file)
    linecache.checkcache(file)
    lines = linecache.getlines(file, function.__globals__)
    if (last := _joined.get(id(lines))) is None:
        _joined.clear()
        last = _joined[id(lines)] = lines, "".join(lines)
    return last[1]


def texts_elsewhere(function: FunctionType) -> Iterator[str]:
    """What was typed at a prompt, received, or handed to a magic such as `%%time`."""
    with suppress(OSError):  # from 3.13 on, what was typed is kept by code and not by file
        yield "".join(inspect.findsource(function)[0])
    yield from list(RECEIVED)
    name = function.__code__.co_name.strip("<>")
    for entry in reversed(list(linecache.cache.values())):
        # A cell is a text without a time of modification.
        if len(entry) > 1 and entry[1] is None and name in (cell := "".join(entry[2])):
            yield from _quoted_code(cell, name)


def _quoted_code(cell: str, name: str) -> Iterator[str]:
    """A magic has become a call on strings. They hold its code, perhaps after some options."""
    with suppress(SyntaxError):
        calls = (node for node in ast.walk(ast.parse(cell)) if isinstance(node, ast.Call))
        for arg in (arg for call in calls for arg in call.args):
            if isinstance(arg, ast.Constant) and isinstance(arg.value, str) and name in arg.value:
                yield (text := textwrap.dedent(arg.value))
                yield _MAGIC_LINE.sub(r"\1pass", text)
                options = range(1, _MAX_OPTIONS) if text.startswith("-") else ()
                yield from (text.split(None, count)[-1] for count in options)
