"""A product that is only copied somewhere is computed there, as each of a stack is."""

from functools import reduce

from letrec.analysis.buffers import disjoint
from letrec.analysis.effects import Effects
from letrec.ir.builder import Builder
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Graph, Node
from letrec.primitives import idioms
from letrec.primitives.array import CONTIGUOUS, EXTENT, MATMUL, MATMUL_ADD, OVERLAPS, OVERWRITES
from letrec.primitives.scalar import AND, EQUAL, INVERT
from letrec.transforms.fusion.definitions import copy_into, epochs, extents_of, is_copy, targets_of


def store_products(manager: Manager, function: Graph, effects: Effects) -> None:
    products = (node for node in function.walk() if node.op is MATMUL)
    pairs = [(node, store) for node in products if (store := _only_copy(manager, node))]
    epoch = epochs(function, effects) if pairs else {}
    for product, store in pairs:
        if epoch[product] == epoch[store]:
            _store_directly(manager.builder(store), product, store)
            manager.remove(store)
            manager.remove(product)


def _only_copy(manager: Manager, product: Apply) -> Apply | None:
    if manager.use_count(product) != 1:
        return None
    ((user, _),) = manager.users(product)
    if not (is_copy(user) and user.attr.rank == 2):
        return None
    source, target = user.args[2:]
    fits = source is product and target.type is product.type and user.graph is product.graph
    return user if fits else None


def _store_directly(b: Builder, product: Apply, store: Apply) -> None:
    factors, (target,) = product.args, targets_of(store)
    shape = [b.emit(EXTENT, factors[axis], attr=axis) for axis in (0, 1)]
    others = *extents_of(store), *idioms.extents(b, target)
    tests: list[Node] = [b.emit(EQUAL, *pair) for pair in zip(shape * 2, others, strict=True)]
    tests += [
        b.emit(INVERT, b.emit(OVERLAPS, target, x)) for x in factors if not disjoint(target, x)
    ]
    fits = reduce(lambda x, y: b.emit(AND, x, y), tests, b.emit(CONTIGUOUS, target))

    def directly() -> None:
        b.emit(MATMUL_ADD, target, *factors, attr=OVERWRITES)

    b.branch(
        fits,
        directly,
        lambda: copy_into(b, extents_of(store), [b.emit(MATMUL, *factors)], [target]),
    )
