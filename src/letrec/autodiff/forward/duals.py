"""Turns one function into its dual.

    dual(*args, *tangents) -> (result, tangent), or just the result if that is not active

The copy of the function becomes the dual, in place. A tangent has its value's type, and the same
steps are taken on it: an array's tangent is viewed and written as the array is, and an object's
has the tangents of its fields. `NULL` stands for zero, whatever the type.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from letrec.autodiff.activity import Activity
from letrec.autodiff.idioms import shadow_name
from letrec.autodiff.leaves import is_null
from letrec.ir.builder import Builder, null
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Primitive
from letrec.ir.types import Tuple, Type
from letrec.primitives.derivative import Channel
from letrec.primitives.idioms import items, unless_null

Rule = Callable[["Pass", Apply], None]
"""Writes the tangent of a node, with `builder` just after it."""


class Dual:
    """The signature of a function that carries tangents."""

    def __init__(
        self, function: Graph, activity: Activity, type_of: Callable[[Type], Type]
    ) -> None:
        parameters = list(function.parameters)
        self.function = function
        self.varied = [index for index, value in enumerate(parameters) if activity.is_active(value)]
        self.tangents: dict[Node, Node] = {
            x: function.add_parameter(type_of(x.type), shadow_name(x))
            for x in map(parameters.__getitem__, self.varied)
        }
        self.gives_tangent = activity.is_active(function)
        result = function.result_type
        self.result_type = Tuple([result, type_of(result)]) if self.gives_tangent else result
        function.name += ".dual"

    def args(self, primals: Sequence[Node], tangents: Sequence[Node]) -> list[Node]:
        return [*primals, *(tangents[index] for index in self.varied)]


class Duals:
    """The functions that one `jvp` needs. Each is declared when first called, and built once."""

    def __init__(
        self,
        activity: Activity,
        rules: Mapping[Primitive, Rule],
        type_of: Callable[[Type], Type] = lambda type_: type_,
    ) -> None:
        self.type_of = type_of
        """The type of a value's tangent."""
        self.activity = activity
        self.rules = rules
        self.channels: defaultdict[Channel, Channel] = defaultdict(Channel)
        self._declared: dict[Graph, Dual] = {}
        self._unbuilt: list[Dual] = []

    def of(self, function: Graph) -> Dual:
        if function not in self._declared:
            self._declared[function] = Dual(function, self.activity, self.type_of)
            self._unbuilt.append(self._declared[function])
        return self._declared[function]

    def build(self) -> None:
        while self._unbuilt:
            dual = self._unbuilt.pop()
            Pass(self, dual).run(dual.function)
        # Last, because the analysis finds the leaves of a function's result through its type.
        for function, dual in self._declared.items():
            function.result_type = dual.result_type

    def call(self, b: Builder, primals: Sequence[Node], tangents: Sequence[Node]) -> Sequence[Node]:
        """Builds the dual of the analysed function and calls it. Gives its result and tangent."""
        dual = self.of(self.activity.function)
        self.build()
        result = b.call(dual.function, *dual.args(primals, tangents))
        return items(b, result) if dual.gives_tangent else (result, null(result.type))


class Pass:
    """The state that the rules share while one function is transformed."""

    def __init__(self, duals: Duals, dual: Dual) -> None:
        self.duals = duals
        self.dual = dual
        self.activity = duals.activity
        self.builder = Builder(dual.function)
        self.tangents = dict(dual.tangents)

    def run(self, region: Graph) -> None:
        for node in list(region.body):
            if rule := self.duals.rules.get(node.op):
                self.builder.position = node.position
                with self.builder.inside(region, node if node.op.terminates else node.next):
                    rule(self, node)

    def tangent(self, value: Node) -> Node:
        return self.tangents.get(value) or null(self.duals.type_of(value.type))

    def set_tangent(self, value: Node, tangent: Node) -> None:
        if tangent.graph and not tangent.name:
            tangent.name = shadow_name(value)
        self.tangents[value] = tangent

    def if_present(self, reference: Node, body: Callable[[], Sequence[Node]]) -> list[Node]:
        """Builds `body` so that it runs only if the tangent of `reference` is not `NULL`."""
        tangent = self.tangent(reference)
        if self.activity.may_lack_shadow(reference) or is_null(tangent):
            return unless_null(self.builder, tangent, body)
        return list(body())
