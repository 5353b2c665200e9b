"""A program written by hand: named functions and data types."""

from collections.abc import Iterator, Mapping
from typing import Any

from letrec.ir.builder import Builder
from letrec.ir.nodes import Graph
from letrec.ir.primitive import IRError
from letrec.ir.types import ANY, Record, Type


class Module(Mapping[str, Graph]):
    """Functions by name, in the order of their definition. `types` has the data types."""

    def __init__(self) -> None:
        self._functions: dict[str, Graph] = {}
        self.types: dict[str, Type] = {}

    def add(self, function: Graph) -> Graph:
        """List a function under its own name."""
        if function.name in self._functions:
            raise IRError(f"the module already has a function named {function.name!r}")
        self._functions[function.name] = function
        return function

    def function(
        self, name: str, parameters: Mapping[str, Type] | None = None, result: Type = ANY
    ) -> Builder:
        """Declare a function and give the builder of its body, whose `graph` it is.

        A declared function can be called before its body is written, so recursion needs no more.
        """
        function = self.add(Graph(name))
        function.result_type = result
        for parameter, type_ in (parameters or {}).items():
            function.add_parameter(type_, parameter)
        return Builder(function)

    def record(self, name: str, fields: Mapping[str, Type] | None = None) -> Record:
        """Declare a data type. Add to its `fields` afterwards to make it recursive."""
        if name in self.types:
            raise IRError(f"the module already has a type named {name!r}")
        self.types[name] = record = Record(name, dict(fields or {}))
        return record

    def __getitem__(self, name: str) -> Graph:
        return self._functions[name]

    def __delitem__(self, name: str) -> None:
        del self._functions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)

    def __str__(self) -> str:
        from letrec.ir.printer import show

        types = "".join(f"type {name} = {_definition(t)}\n" for name, t in self.types.items())
        return (types and types + "\n") + show(*self.values())

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        from letrec.ir.drawing import draw

        return draw(*self.values())._repr_mimebundle_()


def _definition(type_: Type) -> str:
    if isinstance(type_, Record):
        return "{" + ", ".join(f"{name}: {field}" for name, field in type_.fields.items()) + "}"
    return repr(type_)
