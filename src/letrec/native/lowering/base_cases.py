"""The base case that a caller can do for itself. In a binary recursion it is half of the calls."""

from dataclasses import dataclass
from itertools import takewhile

from letrec.ir.control import CALL, EXIT, IF, RETURN
from letrec.ir.nodes import Apply, Graph, Node
from letrec.primitives.aggregate import HAS_TAG
from letrec.primitives.scalar import Elementwise

_MOST_STEPS = 8


@dataclass(frozen=True)
class BaseCase:
    """A function starts with `tests`. If `condition` then has the `outcome`, `steps` end it."""

    tests: list[Apply]
    condition: Node
    outcome: bool
    steps: list[Apply]


def base_case(function: Graph) -> BaseCase | None:
    tests = list(takewhile(_may_run_twice, function.body))
    branch, *rest = list(function.body)[len(tests) :]
    if branch.op is not IF:
        return None
    for outcome, arm in zip((True, False), branch.regions, strict=True):
        steps = list(arm.body)
        if steps[-1].op is EXIT and not branch.results:
            steps[-1:] = rest
        is_plain = not any(node.regions or node.op is CALL for node in steps)
        if is_plain and steps[-1].op is RETURN and len(steps) <= _MOST_STEPS:
            return BaseCase(tests, branch.args[0], outcome, steps)
    return None


def _may_run_twice(node: Apply) -> bool:
    return node.op is HAS_TAG or (isinstance(node.op, Elementwise) and not node.op.libm)
