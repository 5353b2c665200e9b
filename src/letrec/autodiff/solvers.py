"""What the library's solvers ask of differentiation: see `library/scipy/implicit.py`."""

from collections.abc import Sequence
from dataclasses import replace

from letrec.analysis.moves import Location
from letrec.autodiff.activity import has_derivative
from letrec.autodiff.journal import asking_python, with_parameter
from letrec.autodiff.walks.places import Places
from letrec.autodiff.walks.traversals import OnceWalk
from letrec.ir.builder import Builder, constant, null
from letrec.ir.control import UNREACHABLE
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.types import FLOAT, NEVER, NONE, Array
from letrec.primitives import scalar as s
from letrec.primitives.array import LOAD, STORE, real_views
from letrec.primitives.derivative import CUSTOM, VARIES, Mark
from letrec.primitives.host import CALL_HOST
from letrec.primitives.idioms import count_up, extents, zeros_like

_GOLDEN_ANGLE = 2.399963229728653


class _Direction(OnceWalk):
    """A tangent of about the size of each float that varies, and `NULL` for the rest."""

    name = "direction"
    keeps_rest = False
    _count = 0
    nudge: float | None = None
    """If it is given, the result is the value itself, moved by so much of that tangent."""

    def visit_leaf(self, location: Location, value: Node, *peers: Node) -> Node:
        builder, visit = self.builder, super().visit_leaf
        varies = builder.emit(VARIES, value, attr=Mark())
        rest = value if self.keeps_rest else null(value.type)
        return builder.branch(varies, lambda: [visit(location, value)], lambda: [rest])[0]

    def visit(self, location: Location, value: Node, *peers: Node) -> Node:
        self._count += 1
        phase = constant(float(self._count))
        if not isinstance(value.type, Array):
            return self._like(value, phase)

        def array() -> Node:
            made = zeros_like(self.builder, value)
            targets, sources = (real_views(self.builder, a) for a in (made, value))
            for target, source in zip(targets, sources, strict=True):
                self._fill(target, source, phase, [])
            return made

        return self.if_present(location, value, array)

    def _fill(self, target: Node, source: Node, phase: Node, indices: list[Node]) -> None:
        b = self.builder
        if not (rest := extents(b, source)[len(indices) :]):
            b.emit(STORE, target, *indices, self._like(b.emit(LOAD, source, *indices), phase))
            return

        def step(index: Node) -> None:
            turned = b.apply(s.ADD, phase, b.emit(s.CAST, index, type=FLOAT))
            self._fill(
                target, source, b.apply(s.MULTIPLY, turned, _GOLDEN_ANGLE), [*indices, index]
            )

        count_up(b, rest[0], step)

    def _like(self, number: Node, phase: Node) -> Node:
        """The factors are irregular, so that the effects of two numbers do not cancel."""
        b = self.builder
        value = b.emit(s.CAST, b.emit(s.STOP_GRADIENT, number), type=FLOAT)
        size = b.emit(s.ABSOLUTE, value)
        size = b.apply(s.SELECT, b.apply(s.GREATER, size, 0.0), size, 1.0)
        factor = b.apply(s.ADD, b.apply(s.MULTIPLY, b.emit(s.SIN, phase), 0.5), 1.0)
        made = b.emit(s.MULTIPLY, size, factor)
        if self.nudge:
            made = b.emit(s.ADD, value, b.apply(s.MULTIPLY, made, self.nudge))
        return b.emit(s.CAST, made, type=number.type)


def direction(node: Apply) -> Graph:
    builder = Builder(Graph("direction", node.position), position=node.position)
    value, builder.graph.result_type = builder.graph.add_parameter(node.type), node.type
    walk = _Direction(builder, Places([value]).sharing(has_derivative))
    walk.nudge, walk.keeps_rest = node.attr, node.attr is not None
    builder.ret(walk.run(value, value))
    return builder.graph


def write_carrier(builder: Builder, function: Graph, _: None, args: Sequence[Node]) -> None:
    """The first run of a function may lack the call, so a journal must not count on it."""

    def leave_out(node: Apply, _: Node) -> None:
        node.attr = replace(node.attr, is_repeated=True)

    if askers := asking_python([function]):
        function = with_parameter(
            function, askers, NONE, lambda n: n.op in {CALL_HOST, *CUSTOM}, leave_out
        )
        args = [*args, constant(None)]
    result = builder.call(function, *args)
    builder.emit(UNREACHABLE) if result.type is NEVER else builder.ret(result)
