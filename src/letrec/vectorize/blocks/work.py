"""What the items of a block would do together, which tells whether it gains."""

from collections.abc import Iterable
from itertools import dropwhile

from letrec.analysis.rounding import Rounding
from letrec.ir.control import CALL, LOOP, callee
from letrec.ir.nodes import Apply, Node
from letrec.ir.traversal import functions, subtree
from letrec.ir.types import Array, Heap, Scalar, parts
from letrec.primitives import array as a
from letrec.primitives.foreign import FOREIGN
from letrec.primitives.kernel import KERNEL
from letrec.primitives.scalar import Elementwise
from letrec.transforms.fusion.definitions import has_one
from letrec.vectorize.axis.kernels import inner_products
from letrec.vectorize.axis.rule_calls import SEALED
from letrec.vectorize.axis.solves import right_hand_side
from letrec.vectorize.blocks.claims import WORK, calls_at_points, is_work
from letrec.vectorize.items.limits import Unfit
from letrec.vectorize.items.variation import Variation, free_values

FEWEST_WITH_PRODUCTS, _FEWEST_WITH_KERNELS, FEWEST_WALKERS = 4, 16, 32
"""Trips of a plain loop for which blocks are tried."""
_STEPS_PER_ARRAY = 24
"""Each scalar step becomes a loop, so they may outnumber the work on arrays only so far."""


def gives_arrays(node: Apply) -> bool:
    return any(isinstance(x.type, Array) for x in (node, *node.results))


def require_points(loop: Apply, calls: Iterable[Apply]) -> None:
    """Calls that differ by more than a point are better off on the lanes or the threads."""
    moving = set[Node](loop.regions[0].parameters)
    for node in loop.regions[0].body:
        moving.update([] if moving.isdisjoint(free_values(node)) else [node, *node.results])
    for call in calls:
        if not (types := [x.type for x in call.args if x in moving]):
            raise Unfit("no argument is a point that changes", call)
        is_row = (isinstance(x, Scalar) or (isinstance(x, Array) and x.rank == 1) for x in types)
        if not (all(is_row) and all(x.is_float for x in types)):  # type: ignore[attr-defined]
            raise Unfit("its arguments differ by more than floats or rows of a matrix", call)


class Work:
    """The `nodes` on arrays, and the `steps` on numbers."""

    def __init__(self, variation: Variation, loop: Apply) -> None:
        self.variation, self._loop, varies = variation, loop, variation.varies
        together = [x for x in variation.nodes if not variation.runs_singly(x)]
        self.nodes = list(filter(is_work, together))
        self.steps = [x for x in together if x.op in (a.LOAD, a.STORE) and varies(x.args[0])]
        self.steps += [x for x in together if isinstance(x.op, Elementwise) and varies(x)]
        self.multiplies = any(self.has_shared_matrix(x) and _has_vector(x) for x in self.nodes)
        without_products = _FEWEST_WITH_KERNELS if self.nodes else FEWEST_WALKERS
        self.fewest = FEWEST_WITH_PRODUCTS if self.multiplies else without_products

    @property
    def is_enough(self) -> bool:
        return bool(self.nodes) and len(self.steps) <= _STEPS_PER_ARRAY * len(self.nodes)

    @property
    def repays_a_copy(self) -> bool:
        """More is asked of a plain loop than of a `vmap`.

        Without products, blocks only save allocations and fill the lanes of `exp` and its like.
        """
        kernels = [x for x in self.nodes if x.op not in (a.MATMUL, a.MATMUL_ADD) and self.varies(x)]
        made = sum(map(gives_arrays, kernels))
        is_costly = any(getattr(step.op, "libm", None) for x in kernels for step in subtree(x))
        is_slow = any(x.op is LOOP or gives_arrays(x) for x in self.variation.singly)
        has_gain = len(kernels) > 1 and made + is_costly > 1 and not is_slow
        return self.is_enough and (self.multiplies or has_gain)

    def require_common_walk(self) -> None:
        """Items that soon part, with no structure to keep them together, gain less than threads."""
        variation, (_, *called) = self.variation, self.variation.functions
        if not variation.walks.issuperset(called):
            raise Unfit("the function makes or changes something", None)
        types = (x.type for function in called for x in function.parameters)
        walks_objects = any(isinstance(part, Heap) for type_ in types for part in parts(type_))
        for function in () if walks_objects else called:
            rest = dropwhile(lambda node: not variation.divides(node), function.walk())
            if any(node.op is CALL and callee(node) is function for node in rest):
                raise Unfit("each point recurses to a depth of its own", None)

    def is_exact(self, rounding: Rounding, nodes: Iterable[Apply]) -> bool:
        """Whether a scalar `exp` or its like among the loop's nodes must keep `math`'s bits."""
        called = functions(*filter(None, map(callee, calls_at_points(self._loop))))
        if called and not (self.nodes or rounding.is_only_summed(self._loop.regions[0], called)):
            return True
        calls = (x for x in nodes if getattr(x.op, "libm", None))
        scalar = (x for x in calls if not (x.graph and x.graph.owner and x.graph.owner.op in WORK))
        return any(map(rounding.is_exact, scalar))

    def varies(self, node: Apply) -> bool:
        return any(map(self.variation.varies, node.args))

    def has_inner_products(self, node: Apply) -> bool:
        if node.op is not KERNEL:
            return False
        inputs = zip(node.regions[0].parameters, node.attr.split(node.args)[1], strict=True)
        stacked = [x for x, given in inputs if self.variation.varies(given)]
        return bool(inner_products(node, stacked))

    def has_shared_matrix(self, node: Apply) -> bool:
        """Whether a block makes one product or solve of it."""
        if node.op is SEALED:
            return self.varies(node)
        if node.op is FOREIGN:
            return self.varies(node) and right_hand_side(node, self.variation.varies) is not None
        if node.op in (a.MATMUL, a.MATMUL_ADD):
            return sum(map(self.variation.varies, node.args[-2:])) == 1
        return self.has_inner_products(node) and node.attr.rank == 2


def _has_vector(node: Apply) -> bool:
    is_product = node.op in (a.MATMUL, a.MATMUL_ADD)
    return not is_product or has_one(node.args[-2], 0) or has_one(node.args[-1], 1)
