"""Which temporary matrices may lie column by column, should their rows turn out to be short.

A row of five scores fills a third of a vector, and its sum or maximum has to cross the lanes. By
columns, the lanes go down the rows. That pays where all the matrices of a kernel lie so, and thus
for a whole *web* of kernels and matrices or for none of it.
"""

from collections import defaultdict
from enum import Enum, auto

from letrec.ir.components import reachable
from letrec.ir.nodes import Apply, Graph, Node
from letrec.ir.traversal import functions, nodes_in
from letrec.ir.types import Array
from letrec.primitives import array as ops
from letrec.primitives.aggregate import IS_NULL
from letrec.primitives.derivative import PUSH, TAKE, Channel
from letrec.primitives.kernel import Fresh, outputs_of
from letrec.primitives.lanes import ADD_LANES, LOAD_LANES, STORE_LANES
from letrec.transforms.fusion.definitions import has_one, is_kernel
from letrec.transforms.ownership import RELEASE, RETAIN

_AT_ANY_STRIDES = {ops.EXTENT, ops.LOAD, ops.STORE, ops.MATMUL, IS_NULL, RETAIN, RELEASE}


class _Shows(Enum):
    MATRIX = auto()
    LINE = auto()
    OTHER_AXES = auto()


def free_to_turn(entry: Graph) -> set[Apply]:
    """The nodes that make such matrices."""
    nodes = list(nodes_in(functions(entry)))
    kernels = [node for node in nodes if is_kernel(node) and node.attr.rank == 2]
    return _Webs(nodes).makers(kernels) if kernels else set()


def _is_matrix(value: Node) -> bool:
    return isinstance(value.type, Array) and value.type.rank == 2 and not value.type.is_complex


class _Webs:
    def __init__(self, nodes: list[Apply]) -> None:
        self._users: defaultdict[Node, list[Apply]] = defaultdict(list)
        channels: defaultdict[Channel, list[Apply]] = defaultdict(list)
        for node in nodes:
            for arg in node.args:
                if isinstance(arg.type, Array):
                    self._users[arg].append(node)
            if node.op is PUSH or node.op is TAKE:
                channels[node.attr].append(node)
        self._popped: defaultdict[Node, list[Node]] = defaultdict(list)
        self._pushed: defaultdict[Node, list[Node]] = defaultdict(list)
        for ends in channels.values():
            for push in (end for end in ends if end.op is PUSH):
                for take in (end for end in ends if end.op is TAKE):
                    for saved, found in zip(push.args[1:], take.results, strict=True):
                        self._popped[saved].append(found)
                        self._pushed[found].append(saved)
        self._made: dict[Node, Apply] = {x: x for x in nodes if x.op in (ops.ZEROS, ops.MATMUL)}
        for kernel in filter(is_kernel, nodes):
            outputs = zip(kernel.attr.sinks, outputs_of(kernel), strict=True)
            self._made.update((x, kernel) for sink, x in outputs if sink == Fresh())

    def makers(self, kernels: list[Apply]) -> set[Apply]:
        links: defaultdict[Node, list[Node]] = defaultdict(list)
        private: set[Node] = set(kernels)
        for matrix in filter(self._is_full, self._made):
            names = self._names(matrix)
            private.update(names)
            links[matrix] += names
            for name in names:
                links[name].append(matrix)
        uneven: list[Node] = []
        for kernel in kernels:
            arrays = [x for x in (*kernel.args, *kernel.results) if isinstance(x.type, Array)]
            for array in (full := list(filter(self._is_full, arrays))):
                links[kernel].append(array)
                links[array].append(kernel)
            if len(full) < len(arrays):  # any other is one flat loop already
                uneven.append(kernel)
        fixed = set(reachable([x for x in links if x not in private], links.__getitem__))
        gaining = reachable([x for x in uneven if x not in fixed], links.__getitem__)
        return {self._made[x] for x in gaining if x in self._made}

    def _is_full(self, array: Node) -> bool:
        """Whether it may have several rows and columns."""
        if not (isinstance(array.type, Array) and array.type.rank == 2):
            return False
        return any(not (has_one(x, 0) or has_one(x, 1)) for x in self._pushed.get(array, [array]))

    def _names(self, matrix: Node) -> list[Node]:
        """It and the views with its axes, or none if some use wants it in C order."""
        if not _is_matrix(matrix):
            return []
        shown = {matrix: _Shows.MATRIX}
        for name in (queue := [matrix]):
            for user in self._users[name]:
                shows, views = shown[name], list[Node]()
                if user.op is PUSH and name in self._popped:
                    views = self._popped[name]
                elif user.op in (ops.SLICE, ops.INDEX, ops.EXPAND, ops.TRANSPOSE):
                    views = [user]
                    if shows is _Shows.MATRIX and user.op is not ops.SLICE:
                        shows = _Shows.LINE if user.op is ops.INDEX else _Shows.OTHER_AXES
                elif not _is_indifferent(user, shows):
                    return []
                queue += [view for view in views if view not in shown]
                shown.update(dict.fromkeys(views, shows))
        return [name for name, shows in shown.items() if shows is _Shows.MATRIX]


def _is_indifferent(user: Apply, shows: _Shows) -> bool:
    if is_kernel(user):
        return shows is _Shows.LINE or (shows is _Shows.MATRIX and user.attr.rank == 2)
    if user.op in (LOAD_LANES, STORE_LANES, ADD_LANES):
        return not user.attr.is_dense
    return user.op in _AT_ANY_STRIDES or (user.op is ops.MATMUL_ADD and user.attr != ops.OVERWRITES)
