"""Kinds of `Tuple`, and of static value, that stand for other things of Python's."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Keywords:
    """The kind of a tuple whose items have names: `**kwargs`, or a dict that is being built."""

    names: tuple[str, ...]
    name = "keywords"


@dataclass(frozen=True)
class Template:
    """The kind of an f-string, whose items are what it shows. Only Python ever formats it."""

    text: str
    name = "f-string"


RAISED = "raised"
"""The kind of the tuple in which a function called under `try` returns its exception."""


class InlinedGenerator:
    """The base of the static values that stand for generators."""
