"""Transposing a rule of the user's own, so that it serves the other mode.

A rule is linear in its tangents or cotangents, so its transpose is its gradient by them, at zero.
"""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence

from letrec.analysis.moves import whole
from letrec.autodiff.activity import Activity
from letrec.autodiff.reverse.sweep import Derivatives, Halves, ReverseRule
from letrec.autodiff.single_exit import endings, single_exit
from letrec.errors import CompileError
from letrec.ir.control import CALL, IF
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.primitive import Primitive
from letrec.primitives import scalar
from letrec.primitives.derivative import CUSTOM, CUSTOM_JVP
from letrec.primitives.failure import CHECK
from letrec.primitives.foreign import FOREIGN
from letrec.primitives.kernel import KERNEL, UPDATE, Reduce

_HIDING = frozenset({FOREIGN, scalar.STOP_GRADIENT, *CUSTOM})
_KINKS = frozenset({scalar.MAXIMUM, scalar.MINIMUM, scalar.ABSOLUTE, scalar.SIGN})
_LOGIC = frozenset({scalar.AND, scalar.OR, scalar.INVERT})
_TESTS = frozenset(
    {scalar.EQUAL, scalar.NOT_EQUAL}
    | {scalar.LESS, scalar.LESS_EQUAL, scalar.GREATER, scalar.GREATER_EQUAL}
)


def transpose(
    call: Apply,
    rule: Graph,
    indices: Sequence[int],
    rules: Mapping[Primitive, ReverseRule],
    outer: Activity | None = None,
) -> Halves:
    """The two sweeps of a rule of `call`. `outer` is what runs between them, if anything does."""
    activity = analyse_linear(rule, indices, (CUSTOM_JVP,))
    activity.require_derivatives()
    if culprit := _find_choice(activity):
        raise _refusal(call, "makes a choice that depends on", culprit)
    if activity.receivers:
        raise _refusal(call, "writes to its arguments or captured variables something of", call)
    if outer:
        activity.assume_called_by(outer)
    derivatives = Derivatives(activity, rules)
    derivative = derivatives.of(activity.function)
    derivatives.build()
    if outer:
        outer.is_undone |= activity.is_undone
    return derivative


def _refusal(call: Apply, fault: str, culprit: Apply) -> CompileError:
    mode, inputs, other = (
        ("reverse", "tangents", "custom_vjp")
        if call.op is CUSTOM_JVP
        else ("forward", "cotangents", "custom_jvp")
    )
    return CompileError(
        f"{mode} mode needs the {call.op} rule of `{call.attr}` to be linear, but it {fault} its "
        f"{inputs}",
        culprit.position,
        f"give the function a `{other}` rule",
    )


def analyse_linear(rule: Graph, indices: Sequence[int], opens: Container[Primitive]) -> Activity:
    """A function with rules that this one applies to tangents is followed through its body.

    Its rule would apply it to tangents again, without end.
    """
    opened: set[tuple[Graph, int]] = set()

    def copy(function: Graph) -> Graph:
        made = single_exit(function)
        for index, node in enumerate(made.walk()):
            if (function, index) in opened:
                (primal, *_), operands, _ = node.attr.split(node)
                node.op, node.args, node.attr = CALL, [primal.constant(), *operands], None
        return made

    while True:
        activity = Activity(rule, indices, copy)
        found = {
            (function, index)
            for function, made in activity.flow.copies.items()
            for index, node in enumerate(made.walk())
            if node.op in opens and (activity.is_active(node) or activity.captures_active(node))
        }
        if not found:
            return activity
        opened |= found


def is_plainly_linear(activity: Activity) -> bool:
    """Whether the tangents of a rule go only through arithmetic."""
    nodes = (node for function in activity.flow.copies.values() for node in function.walk())
    hidden = (arg for node in nodes if node.op in _HIDING for arg in node.args)
    if any(map(activity.is_active, hidden)):
        return False
    return not (activity.meets_opaque() or activity.receivers or _find_choice(activity))


def _find_choice(activity: Activity) -> Apply | None:
    """A node that would act otherwise if the tangents were not zero, as an iteration does."""
    nodes = [node for function in activity.flow.copies.values() for node in function.walk()]
    users: defaultdict[Node, list[Apply]] = defaultdict(list)
    for node in nodes:
        for arg in node.args:
            users[arg].append(node)

    def only_raises(test: Node) -> bool:
        return all(
            user.op is CHECK
            or (user.op is IF and not all(map(endings, user.regions)))
            or (user.op in _LOGIC and only_raises(user))
            for user in users[test]
        )

    for node in nodes:
        if node.op in (KERNEL, UPDATE):
            outputs = zip(node.attr.sinks, node.regions[0].terminator.args, strict=True)  # type: ignore[union-attr]
            compared = [v for s, v in outputs if isinstance(s, Reduce) and s.op is not scalar.ADD]
        else:
            chooses = node.op in _KINKS or (node.op in _TESTS and not only_raises(node))
            compared = node.args if chooses else []
        if any(activity.is_active_at(whole(value)) for value in compared):
            return node
    return None
