"""A function's arguments, from the words of a command and from the files that they name."""

import ast
import json
import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from letrec import relay
from letrec.cli.annotations import Parameters, converted
from letrec.cli.programs import Mistake

_NAMED = {"true": True, "false": False, "null": None, "nan": math.nan}
_NAMED |= dict.fromkeys(["inf", "infinity"], math.inf)


class _Names(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        name = node.id.lower()
        return ast.Constant(_NAMED[name]) if name in _NAMED else node


def _parse(text: str) -> Any:
    """JSON, a number as Python's classes read one, or a literal as Python's source has it."""
    for read in (json.loads, int, float, complex):
        with suppress(ValueError):
            return read(text)
    try:
        return ast.literal_eval(_Names().visit(ast.parse(text.strip(), mode="eval")))
    except (SyntaxError, ValueError):
        raise ValueError("it is not a number, JSON or a literal of Python's") from None


def is_negative(word: str) -> bool:
    with suppress(ValueError):
        return word.startswith("-") and isinstance(_parse(word), int | float | complex)
    return False


def read_arguments(function: Any, texts: Sequence[str]) -> tuple[list[Any], dict[str, Any]]:
    args: list[Any] = []
    keywords: dict[str, Any] = {}
    parameters = None if isinstance(function, relay.GlobalFunction) else Parameters(function)
    for text in texts:
        hint = parameters.hint(len(args)) if parameters else Any
        try:
            if text.endswith(".npz"):
                with np.load(text) as archive:
                    for name, array in archive.items():
                        keywords[name] = converted(
                            array, parameters.hint(name) if parameters else Any
                        )
            elif text.endswith(".npy"):
                args.append(converted(np.load(text), hint))
            elif parameters:
                args.append(_read_as(text, hint))
            else:
                args.append(function._from_json(len(args), _read(text)))
        except (ValueError, TypeError, OverflowError, EOFError, BadZipFile) as error:
            raise Mistake(f"cannot read the argument {text[:80]!r}: {error}") from None
    return args, keywords


def _read(text: str) -> Any:
    return json.loads(Path(text).read_bytes()) if text.endswith(".json") else _parse(text)


def _read_as(text: str, hint: Any) -> Any:
    """Where the annotation admits a string, a word needs no quotes."""
    try:
        return converted(_read(text), hint)
    except (ValueError, TypeError):
        if hint is not Any and not text.endswith(".json"):
            with suppress(ValueError, TypeError):
                return converted(text, hint)
        raise
