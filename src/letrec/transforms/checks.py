"""Removing the tests of bounds, of negative indices and of overflow whose outcome is known."""

from letrec.analysis.effects import Effects
from letrec.analysis.ranges import Ranges
from letrec.ir.builder import constant
from letrec.ir.control import LOOP
from letrec.ir.manager import Manager
from letrec.ir.nodes import Graph, Parameter
from letrec.transforms.dead_code import remove_dead_code
from letrec.transforms.simplifier import Simplifier
from letrec.transforms.simplify import RULES


def remove_checks(entry: Graph) -> None:
    """Only functions with loops are worth the analysis."""
    manager = Manager(entry)
    simplifier = Simplifier(manager, RULES, validate=False)
    has_twins = False
    for function in manager.graphs:
        if function in manager and any(node.op is LOOP for node in function.walk()):
            ranges = Ranges(manager, function)
            with simplifier.step("remove_checks", function):
                for test, outcome in ranges.outcomes.items():
                    manager.redirect(test, constant(outcome, test.type))
                for value, earlier in reversed(ranges.equals.items()):
                    simplifier.replace(value, earlier)
            has_twins = has_twins or any(isinstance(value, Parameter) for value in ranges.equals)
    if has_twins:
        remove_dead_code(simplifier, Effects(manager))
