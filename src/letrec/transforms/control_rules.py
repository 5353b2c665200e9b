"""Rules that take structured control flow apart where its course is known."""

from collections.abc import Sequence

from letrec.ir.control import BLOCK, CALL, EXIT, IF, LOOP, RAISE, REPEAT, RETURN, UNREACHABLE
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Constant, Graph, Node, Result
from letrec.ir.rewrite import rule
from letrec.ir.traversal import ancestor_in, visible
from letrec.ir.types import NONE, Scalar, Static
from letrec.primitives import scalar
from letrec.primitives.array import EXTENT
from letrec.primitives.failure import CHECK, NEW_EXCEPTION
from letrec.primitives.scalar import kind_of
from letrec.transforms.rewriter import Simplifier, identity, sole_value, static_value

_SPECULATED = 3
"""How many nodes an arm may have and still be run unconditionally."""
_COSTLY = frozenset({scalar.FLOOR_DIVIDE, scalar.REMAINDER, scalar.POWER, scalar.SIGN})


def exits(manager: Manager, label: Apply) -> list[Apply]:
    return [jump for jump in manager.jumps(label) if jump.op is EXIT]


def binders(manager: Manager, label: Apply) -> list[Apply]:
    """The nodes whose operands become the variables of a loop or block: itself and its repeats."""
    return [label, *(jump for jump in manager.jumps(label) if jump.op is REPEAT)]


def _last(graph: Graph | None) -> Apply:
    assert graph and graph.body.last
    return graph.body.last


def _remove_rest(manager: Manager, node: Apply) -> None:
    """Remove all that follows `node` in its body."""
    while node.next:
        manager.remove(_last(node.graph))


def _end_after(manager: Manager, node: Apply) -> None:
    """Note that control never passes `node`."""
    if node.graph and node.next and node.next.op is not UNREACHABLE:
        _remove_rest(manager, node)
        manager.insert(Apply(UNREACHABLE, type=NONE, position=node.position), node.graph)


def _take_over(manager: Manager, old: Apply, new: Apply) -> None:
    """Make the label `new` stand for `old`: its exits and its results."""
    manager.set_results(new, [Result(new, result.type, result.name) for result in old.results])
    for jump in exits(manager, old):
        manager.set_attribute(jump, new)
    for before, after in zip(old.results, new.results, strict=True):
        manager.redirect(before, after)


def _unwrap(simplifier: Simplifier, node: Apply, region: Graph) -> None:
    """Replace a structured node by the one region of it that runs, once."""
    manager, last = simplifier.manager, _last(region)
    for other in node.regions:
        if other is not region:
            for step in reversed(other.body):
                manager.remove(step)
    for parameter, value in zip(region.parameters, node.args, strict=False):
        simplifier.replace(parameter, value)
    jumps = exits(manager, node)
    if not jumps:
        _remove_rest(manager, node)
        manager.move_nodes(region, node)
        manager.move(last, node)
    elif jumps == [last]:
        manager.move_nodes(region, node)
        for index, result in enumerate(node.results):
            simplifier.replace(result, last.args[index])
    else:
        block = manager.builder(node).emit(BLOCK, type=NONE)
        manager.move(last, _placeholder(manager, block.add_region()))
        _remove_rest(manager, last)
        manager.move_nodes(region, last)
        _take_over(manager, node, block)
    manager.remove(node)


def _placeholder(manager: Manager, region: Graph) -> Apply:
    end = Apply(UNREACHABLE, type=NONE)
    manager.insert(end, region)
    return end


@rule(IF)
def constant_if(node: Apply, simplifier: Simplifier) -> None:
    (test,) = node.args
    if isinstance(test, Constant):
        _unwrap(simplifier, node, node.regions[0 if test.value else 1])


@rule(CHECK)
def constant_check(node: Apply, simplifier: Simplifier) -> Node | None:
    holds = node.args[0]
    if isinstance(holds, Constant):
        if holds.value:
            return static_value(node)
        _end_after(simplifier.manager, node)
    return None


@rule(BLOCK, LOOP)
def needless_label(node: Apply, simplifier: Simplifier) -> None:
    """A block that is left only at its end, a block's parameters, and a loop that never repeats."""
    jumps, (body,) = simplifier.manager.jumps(node), node.regions
    if node.op is LOOP:
        if not any(jump.op is REPEAT for jump in jumps):
            _unwrap(simplifier, node, body)
    elif jumps in ([], [body.body.last]):
        _unwrap(simplifier, node, body)
    elif node.args:
        for parameter, value in zip(body.parameters, node.args, strict=True):
            simplifier.replace(parameter, value)
        simplifier.manager.set_parameters(body, [])
        simplifier.manager.set_operands(node, [])


@rule(IF, LOOP)
def never_left(node: Apply, simplifier: Simplifier) -> None:
    """What follows a node with no exit does not run."""
    if not exits(simplifier.manager, node):
        _end_after(simplifier.manager, node)
        if node.results:
            simplifier.manager.set_results(node, [])


def keep_results(manager: Manager, node: Apply, kept: Sequence[int]) -> None:
    """Keep only these results of a structured node, and their operands in its exits."""
    if len(kept) < len(node.results):
        for jump in exits(manager, node):
            manager.set_operands(jump, [jump.args[index] for index in kept])
        manager.set_results(node, [node.results[index] for index in kept])


def keep_variables(manager: Manager, node: Apply, kept: Sequence[int]) -> None:
    """Keep only these variables of a loop or block, and the operands that are bound to them."""
    (body,) = node.regions
    if len(kept) < len(body.parameters):
        for binder in binders(manager, node):
            manager.set_operands(binder, [binder.args[index] for index in kept])
        manager.set_parameters(body, [body.parameters[index] for index in kept])


@rule(IF, BLOCK, LOOP)
def settled_result(node: Apply, simplifier: Simplifier) -> None:
    """A result is not needed if it is unused, or if every exit gives the same outer value."""
    manager = simplifier.manager
    jumps, kept = exits(manager, node), []
    for index, result in enumerate(node.results):
        if not manager.use_count(result):
            continue
        value = static_value(result) or sole_value(jump.args[index] for jump in jumps)
        if value and visible(value, node):
            simplifier.replace(result, value)
        else:
            kept.append(index)
    keep_results(manager, node, kept)


@rule(LOOP)
def unchanging_variable(node: Apply, simplifier: Simplifier) -> None:
    """A loop variable that each iteration passes on, or sets to its first value, is that value."""
    manager, kept = simplifier.manager, []
    bound_by = binders(manager, node)
    for index, variable in enumerate(node.regions[0].parameters):
        values = [binder.args[index] for binder in bound_by]
        if value := static_value(variable) or sole_value(v for v in values if v is not variable):
            simplifier.replace(variable, value)
        else:
            kept.append(index)
    keep_variables(manager, node, kept)


@rule(IF)
def raise_as_check(node: Apply, simplifier: Simplifier) -> None:
    """An arm that only raises is a check, and the other arm is then unconditional."""
    for arm, other in (node.regions, node.regions[::-1]):
        last = _last(arm)
        error = last.args[0] if last.op is RAISE else None
        if not (isinstance(error, Apply) and error.op is NEW_EXCEPTION):
            continue
        if all(step is last or step.op in (NEW_EXCEPTION, EXTENT) for step in arm.body):
            simplifier.manager.move_nodes(arm, node)
            builder = simplifier.manager.builder(node)
            builder.position = error.position
            (test,) = node.args
            holds = builder.emit(scalar.INVERT, test) if arm is node.regions[0] else test
            builder.emit(CHECK, holds, *error.args, attr=error.attr)
            _unwrap(simplifier, node, other)
            return


def _speculable(arm: Graph) -> bool:
    for count, step in enumerate(arm.body):
        if step.op.terminates:
            break
        cheap = isinstance(step.op, scalar.Elementwise) and step.op not in _COSTLY
        if count == _SPECULATED or not cheap or "f" in map(kind_of, (step, *step.args)):
            return False
    return True


@rule(IF)
def if_as_select(node: Apply, simplifier: Simplifier) -> None:
    """Arms that do a little integer arithmetic and then go to one place need no branch."""
    then, otherwise = map(_last, node.regions)
    same_place = (then.op, then.attr) == (otherwise.op, otherwise.attr)
    if not (same_place and then.op in (EXIT, REPEAT, RETURN)):
        return
    pairs = list(zip(then.args, otherwise.args, strict=True))
    choosable = all(isinstance(a.type, Scalar) or identity(a) == identity(b) for a, b in pairs)
    if not (choosable and all(map(_speculable, node.regions))):
        return
    manager = simplifier.manager
    for arm in node.regions:
        manager.move_nodes(arm, node)
    for index, (a, b) in enumerate(pairs):
        if identity(a) != identity(b):
            choice = manager.builder(node).emit(scalar.SELECT, node.args[0], a, b)
            manager.set_edge(then, index, choice)
    _unwrap(simplifier, node, node.regions[0])


@rule(IF, BLOCK, LOOP)
def forward_exits(node: Apply, simplifier: Simplifier) -> None:
    """An exit to a label that only passes its results on can go there itself.

    This frees a block of its exits, and puts `return` directly after a call in tail position.
    """
    manager, following = simplifier.manager, node.next
    if not following or not (following.op is RETURN or (following.op is EXIT and node.op is BLOCK)):
        return
    passed = [arg for arg in following.args if not isinstance(arg.type, Static)]
    if passed != node.results or any(
        isinstance(arg.type, Static) and not isinstance(arg, Constant) for arg in following.args
    ):
        return
    for jump in exits(manager, node):
        values = dict(zip(passed, jump.args, strict=True))
        args = [values.get(arg, arg) for arg in following.args]
        manager.builder(jump).emit(following.op, *args, attr=following.attr)
        manager.remove(jump)


@rule(CALL)
def return_of_static_call(node: Apply, simplifier: Simplifier) -> None:
    """`f(); return None` is a tail call if `f` gives None."""
    following = node.next
    if following and following.op is RETURN and isinstance(node.type, Static):
        (value,) = following.args
        if value is not node and value.type is node.type:
            simplifier.manager.set_edge(following, 0, node)


@rule(IF)
def rest_of_block_into_arm(node: Apply, simplifier: Simplifier) -> None:
    """After an early exit from a block, the rest of it belongs to the arm that carries on."""
    manager, graph = simplifier.manager, node.graph
    if not (graph and graph.owner and graph.owner.op is BLOCK):
        return
    jumps, ends = exits(manager, node), [_last(arm) for arm in node.regions]
    if len(jumps) != 1 or jumps[0] not in ends:
        return
    if any(ancestor_in(graph, early) is node for early in manager.jumps(graph.owner)):
        (jump,) = jumps
        for index, result in enumerate(node.results):
            simplifier.replace(result, jump.args[index])
        while node.next:
            manager.move(node.next, jump)
        manager.remove(jump)
        manager.set_results(node, [])
        _placeholder(manager, graph)


@rule(BLOCK)
def block_around_label(node: Apply, simplifier: Simplifier) -> None:
    """If every exit from a block lies in its last node, that node can be their label."""
    manager, (body,) = simplifier.manager, node.regions
    inner = _last(body).prev
    if node.args or not inner or inner.op not in (IF, LOOP) or exits(manager, inner):
        return
    if all(ancestor_in(body, jump) is inner for jump in exits(manager, node)):
        manager.move_nodes(body, node)
        _take_over(manager, node, inner)
        manager.remove(node)


RULES = (
    constant_if,
    constant_check,
    needless_label,
    never_left,
    settled_result,
    unchanging_variable,
    raise_as_check,
    if_as_select,
    forward_exits,
    return_of_static_call,
    rest_of_block_into_arm,
    block_around_label,
)
