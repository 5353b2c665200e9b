"""Questions about tuples, unions, objects and arrays that the way they were made answers."""

from letrec.analysis.buffers import allocation, base, disjoint
from letrec.analysis.extents import origin_of_extent
from letrec.ir.builder import constant, null
from letrec.ir.nodes import NULL, Apply, Constant, Node
from letrec.ir.primitive import Effect, Role
from letrec.ir.rewrite import rule
from letrec.ir.traversal import ancestor_in
from letrec.ir.types import Union
from letrec.primitives import array, heap
from letrec.primitives.aggregate import HAS_TAG, IS_NULL, MAKE_TUPLE, RETAG, TUPLE_GET
from letrec.primitives.derivative import NEW_TAPE, PUSH, TAKE
from letrec.primitives.kernel import KERNEL, UPDATE
from letrec.primitives.lanes import ANY_LANE
from letrec.primitives.pullback import OPEN, SEAL
from letrec.transforms.rewriter import Simplifier, identity, static_value
from letrec.transforms.scalar_rules import number

_LONGEST_LITERAL = 16

_MOST_USERS = 500


@rule(TUPLE_GET, RETAG, heap.GET_FIELD, heap.GET_ITEM)
def only_value_of_type(node: Apply, simplifier: Simplifier) -> Node | None:
    return static_value(node)


@rule(TUPLE_GET)
def item_of_tuple(node: Apply, simplifier: Simplifier) -> Node | None:
    """(a, b)[0] is a."""
    (source,) = node.args
    return source.args[node.attr] if isinstance(source, Apply) and source.op is MAKE_TUPLE else None


@rule(RETAG)
def direct_retag(node: Apply, simplifier: Simplifier) -> Node | None:
    """Retagging twice is retagging once, and to the value's own type not at all."""
    (source,) = node.args
    if source.type is node.type:
        return source
    if isinstance(source, Constant) and source.value is NULL and isinstance(source.type, Union):
        return null(node.type)
    if not (isinstance(source, Apply) and source.op is RETAG and isinstance(source.type, Union)):
        return None
    (value,) = source.args
    # With no member in common this code never runs, and its types must merely stay valid.
    kept = [member for member in value.type.members if node.type.member(member.key)]
    if not kept or not all(source.type.member(member.key) for member in kept):
        return None
    if not isinstance(value.type, Union) and not isinstance(node.type, Union):
        return value
    simplifier.manager.set_edge(node, 0, value)
    return None


@rule(HAS_TAG)
def known_tag(node: Apply, simplifier: Simplifier) -> Node | None:
    """The tag of a retagged value is among those that it had before."""
    (source,) = node.args
    if not (isinstance(source, Apply) and source.op is RETAG):
        return None
    (value,) = source.args
    if not isinstance(value.type, Union):
        return constant(value.type.key in node.attr)
    if not any(member.key in node.attr for member in value.type.members):
        return constant(False)
    if all(value.type.member(key) for key in node.attr):
        simplifier.manager.set_edge(node, 0, value)
    return None


@rule(IS_NULL, array.WRITABLE, array.CONTIGUOUS, array.CAN_RESHAPE, array.OVERLAPS)
def property_of_new_array(node: Apply, simplifier: Simplifier) -> Node | None:
    """A new array is present, writable, in C order and apart from all older ones."""
    value = node.args[0]
    if node.op is array.OVERLAPS:
        is_harmless = node.attr == array.UNLESS_SAME and value is node.args[1]
        return constant(False) if is_harmless or disjoint(*node.args) else None
    if node.op is IS_NULL:
        value = base(value)
    elif node.op is array.WRITABLE:
        value = base(value, stop_at=array.READ_ONLY)
    return constant(node.op is not IS_NULL) if allocation(value) else None


@rule(array.EXTENT)
def known_extent(node: Apply, simplifier: Simplifier) -> Node | None:
    """An extent of a new array or a view is an operand of the node that made it.

    Programs do not ask for the extents of a view of `NULL`: a shadow has those of its primal.
    """
    origin = origin_of_extent(node.args[0], int(node.attr))
    if isinstance(origin, tuple):
        return simplifier.manager.builder(node).emit(array.EXTENT, origin[0], attr=origin[1])
    return origin


@rule(array.INDEX, array.TRANSPOSE, array.SLICE)
def undone_view(node: Apply, simplifier: Simplifier) -> Node | None:
    """A view that shows its operand as it is, or takes back the view before it."""
    source = node.args[0]
    inner = source if isinstance(source, Apply) else None
    if node.op is array.INDEX:
        undoes = inner and inner.op is array.EXPAND and inner.attr == node.attr
        return inner.args[0] if inner and undoes else None
    if node.op is array.SLICE:
        _, start, count, step = node.args
        if not (isinstance(count, Apply) and count.op is array.EXTENT):
            return None
        asked = (count.args[0], count.attr, number(start), number(step))
        return source if asked == (source, node.attr, 0, 1) else None
    if list(node.attr) == sorted(node.attr):
        return source
    if inner and inner.op is array.TRANSPOSE:
        axes = tuple(inner.attr[axis] for axis in node.attr)
        return simplifier.manager.builder(node).emit(array.TRANSPOSE, inner.args[0], attr=axes)
    return None


@rule(heap.APPEND)
def longer_literal(node: Apply, simplifier: Simplifier) -> Node | None:
    """If the first use of a new list is to append to it, it may as well start with that item."""
    manager, (items, item) = simplifier.manager, node.args
    if not (isinstance(items, Apply) and items.op is heap.NEW_LIST and items.graph is node.graph):
        return None
    if len(items.args) >= _LONGEST_LITERAL or item is items:
        return None
    places = (ancestor_in(node.graph, user) for user, _ in manager.users(items))
    if not all(place and place.order >= node.order for place in places):
        return None
    manager.move(items, node)
    manager.add_edge(items, item)
    return static_value(node)


@rule(ANY_LANE)
def any_of_constant(node: Apply, simplifier: Simplifier) -> Node | None:
    (mask,) = node.args
    return constant(bool(mask.value)) if isinstance(mask, Constant) else None


@rule(OPEN)
def open_sealed(node: Apply, simplifier: Simplifier) -> Node | None:
    kept = node.args[0]
    return kept.args[-1] if isinstance(kept, Apply) and kept.op is SEAL else None


@rule(TAKE)
def pop_after_push(node: Apply, simplifier: Simplifier) -> None:
    """Values that are popped in the body that pushed them need no tape."""
    tape, push = node.args[0], node.prev
    # Each pop goes through all the users, which in a very long function would take quadratic time.
    is_surveyed = tape.is_call(NEW_TAPE) and simplifier.manager.use_count(tape) <= _MOST_USERS
    users = simplifier.manager.users(tape) if is_surveyed else []
    # A new tape that is never passed on has no other name, and no callee can reach it.
    is_private = users and all(user.op in (PUSH, TAKE) and index == 0 for user, index in users)
    is_only_pair = is_private and sum(user.attr is node.attr for user, _ in users) == 2

    def leaves_alone(other: Apply) -> bool:
        if is_only_pair:
            return other.attr is not node.attr
        if other.regions and other.op not in (KERNEL, UPDATE):
            return False
        return tape not in other.args if is_private else other.op.effect is Effect.NONE

    while push and leaves_alone(push):
        push = push.prev
    if push and push.op is PUSH and (push.attr, push.args[0]) == (node.attr, node.args[0]):
        for result, value in zip(node.results, push.args[1:], strict=True):
            simplifier.replace(result, value)
        simplifier.manager.remove(node)
        simplifier.manager.remove(push)


@rule(heap.NEW_RECORD, heap.NEW_LIST, array.ZEROS)
def never_read(node: Apply, simplifier: Simplifier) -> None:
    """Writes to a new object that is only ever written have no effect."""
    uses = simplifier.manager.users(node)
    if all(user.op.effect is Effect.WRITE and user.role(i) is Role.WRITTEN for user, i in uses):
        for user, _ in uses:
            if not simplifier.manager.use_count(user):
                simplifier.manager.remove(user)


@rule(array.ANEW)
def unseen_identity(node: Apply, simplifier: Simplifier) -> Node | None:
    """A view whose elements alone are used need not be an object of its own."""
    users = (user for user, _ in simplifier.manager.users(node))
    looks = array.EXTENT, array.WRITABLE, array.OVERLAPS, array.CAN_RESHAPE, array.CONTIGUOUS
    is_unseen = all(array.works_on_elements(u) or u.op in (*looks, *array.VIEWS) for u in users)
    return node.args[0] if is_unseen else None


@rule(array.RESHAPE)
def same_shape(node: Apply, simplifier: Simplifier) -> Node | None:
    """A vector has only one shape as a vector, and a new array has the extents it was given."""
    source, *shape = node.args
    if source.type is not node.type:
        return None
    own = (origin_of_extent(source, axis) for axis in range(len(shape)))
    pairs = zip(own, shape, strict=True)
    is_same = all(isinstance(a, Node) and identity(a) == identity(b) for a, b in pairs)
    return source if is_same or len(shape) == 1 else None


RULES = (
    same_shape,
    unseen_identity,
    only_value_of_type,
    item_of_tuple,
    direct_retag,
    known_tag,
    property_of_new_array,
    known_extent,
    undone_view,
    longer_literal,
    any_of_constant,
    pop_after_push,
    never_read,
)
