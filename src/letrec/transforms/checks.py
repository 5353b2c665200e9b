"""Removing the tests of bounds, of negative indices and of overflow whose outcome is known."""

from letrec.analysis.effects import Effects
from letrec.analysis.ranges import Ranges
from letrec.ir.builder import Builder, constant
from letrec.ir.control import LOOP
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Graph, Node, Parameter
from letrec.ir.types import INT
from letrec.primitives.aggregate import MAKE_TUPLE
from letrec.primitives.scalar import CAST
from letrec.transforms.dead_code import remove_dead_code
from letrec.transforms.rewriter import Simplifier
from letrec.transforms.simplify import RULES


def _narrowed(builder: Builder, wide: Apply) -> Node:
    values = list(wide.args)
    for step in wide.attr.steps:
        if isinstance(step, int):
            values.append(constant(step))
        else:
            values.append(builder.emit(step[0], *(values[place] for place in step[1])))
    return builder.emit(MAKE_TUPLE, builder.emit(CAST, values[-1], type=INT), constant(True))


def remove_checks(entry: Graph) -> None:
    """Only functions with loops are worth the analysis."""
    manager = Manager(entry)
    simplifier = Simplifier(manager, RULES, validate=False)
    has_twins = False
    for function in manager.graphs:
        if function in manager and manager.holds(function, LOOP):
            if (ranges := Ranges(function)).narrow:
                with simplifier.step("narrow_formulas", function):
                    for node in ranges.narrow:
                        manager.redirect(node, _narrowed(manager.builder(node), node))
                ranges = Ranges(function)
            with simplifier.step("remove_checks", function):
                for test, outcome in ranges.outcomes.items():
                    manager.redirect(test, constant(outcome, test.type))
                for value, earlier in reversed(ranges.equals.items()):
                    simplifier.replace(value, earlier)
            has_twins = has_twins or any(isinstance(value, Parameter) for value in ranges.equals)
    if has_twins:
        remove_dead_code(simplifier, Effects(manager))
