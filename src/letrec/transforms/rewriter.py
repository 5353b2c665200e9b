"""The rewriter that letrec's own rules and passes share."""

from collections.abc import Hashable, Iterable
from functools import cached_property

from letrec.ir.builder import constant
from letrec.ir.control import CALL
from letrec.ir.nodes import NULL, Apply, Constant, Graph, Node
from letrec.ir.rewrite import Rewriter
from letrec.ir.types import Scalar, Static
from letrec.primitives import aggregate
from letrec.primitives.failure import CHECK
from letrec.primitives.scalar import CAST


def ignores_origin(user: Apply, index: int) -> bool:
    """Whether it is all one to `user` if this operand is an `int` or an `np.int64`.

    It is not to a `retag`, say, which takes its tag from the operand's type.
    """
    if user.op is CHECK:
        return index == 0
    return user.op is CALL or (user.op.roles is not None and user.op is not aggregate.RETAG)


def identity(value: Node) -> Hashable:
    """A key that two operands share only if they always hold the same value.

    Floats go by their bits, which keeps 0.0 and -0.0 apart and makes a NaN equal to itself.
    """
    if type(value) is not Constant:
        return value
    if isinstance(value.type, Scalar) and value.value is not NULL:
        dtype = value.type.dtype
        number = value.value if type(value.value) is dtype.type else dtype.type(value.value)
        return dtype, number.tobytes() if value.type.is_float else int(number)
    return value.type, value.value if type(value.value) is str else id(value.value)


def sole_value(values: Iterable[Node]) -> Node | None:
    """The one value that all of `values` are, if there is one."""
    distinct = {identity(value): value for value in values}
    return distinct.popitem()[1] if len(distinct) == 1 else None


def static_value(value: Node) -> Constant | None:
    """The constant that a value must be because its type has no other."""
    return Constant(value.type.value, value.type) if isinstance(value.type, Static) else None


class Simplifier(Rewriter):
    @cached_property
    def rereading(self) -> dict[Graph, None]:
        """The functions that read an element again, since a write may have changed it."""
        return {}

    def replace(self, old: Node, new: Node) -> None:
        """Use `new`, which is not computed from `old`, keeping the type where a user reads it."""
        manager = self.manager
        if isinstance(old.type, Scalar) and old.type is not new.type:
            if isinstance(new, Constant):
                new = constant(new.value, old.type)
            else:
                for user, index in manager.users(old):
                    if not ignores_origin(user, index):
                        cast = manager.builder(user).emit(CAST, new, type=old.type)
                        manager.set_edge(user, index, cast)
        manager.redirect(old, new)
        if not (new.name or isinstance(new, Constant)):
            new.name = old.name
