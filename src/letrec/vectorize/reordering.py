"""Choosing the nests to tile: those whose innermost loop waits for a total, or crosses memory."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from letrec.analysis.loops import CountedLoop
from letrec.ir.control import LOOP
from letrec.ir.nodes import Apply, Node
from letrec.ir.traversal import subtree
from letrec.primitives.array import LOAD, STORE
from letrec.vectorize import costs
from letrec.vectorize.nests import Irregular, Nest, steps_of
from letrec.vectorize.phases import with_callees
from letrec.vectorize.plans import StripPlan
from letrec.vectorize.skewing import Skewing, plan_skewing, write_skewing
from letrec.vectorize.tiling import COPIES, Band, Tiling, write_tiling
from letrec.vectorize.triangles import Triangle, write_triangle

_JAMMED = f"unrolled and jammed {COPIES} trips at a time"
_MOST_NODES = 160
_FEWEST_TRIPS = 8


def reorder(
    loops: Sequence[CountedLoop], plans: Mapping[Apply, StripPlan], is_final: bool
) -> dict[Apply, str]:
    """`plans` has the loops that would otherwise be vectorised. Gives a verdict for each nest."""
    chosen: list[Tiling | Skewing | Triangle] = []
    taken: set[Apply] = set()
    deep = {node for outer in plans for node in with_callees(outer) if not _is_just_in(node, outer)}
    for loop in (loop for loop in loops if costs.is_light(loop.node)):
        if loop.node not in taken:
            found: Tiling | Skewing | Triangle | None = _choose(loop.node, plans, taken)
            if is_final and not found and loop.node not in deep:
                found = _choose_skewing(loop.node, taken) or _choose_triangle(loop, plans, taken)
            if found:
                chosen.append(found)
                taken.update(subtree(found.nest.root.node))
    return {each.nest.root.node: _write(each) for each in chosen}


def _is_just_in(node: Apply, loop: Apply) -> bool:
    """The loops that lie deeper in vector code already have many trips side by side."""
    return node is loop or node.graph is loop.regions[0]


def _write(chosen: Tiling | Skewing | Triangle) -> str:
    if isinstance(chosen, Skewing):
        write_skewing(chosen)
        return "skewed"
    if isinstance(chosen, Triangle):
        write_triangle(chosen)
        return _JAMMED
    write_tiling(chosen)
    return _verdict(chosen)


def _verdict(tiling: Tiling) -> str:
    band = tiling.band
    done = [_JAMMED] * (tiling.copies > 1)
    done += ["reordered"] * bool(band and _is_changed(tiling.nest, band))
    return ", and ".join([*done, *["tiled"] * bool(band and band.is_tiled)])


def _is_changed(nest: Nest, band: Band) -> bool:
    new = [loop.node for loop in band.loops]
    return new != [node for node in nest.loops if node in new]


def _nests_around(loop: Apply, taken: set[Apply]) -> Iterator[tuple[Nest, list[CountedLoop]]]:
    """From the inside out, each with its loops from the root down to this one."""
    path = [loop]
    while path[0].graph and (outer := path[0].graph.owner) and outer.op is LOOP:
        path.insert(0, outer)
        try:
            nest = Nest(outer)
        except Irregular:
            return
        if loop not in nest.loops or len(nest.nodes) > _MOST_NODES or taken & nest.nodes.keys():
            return
        yield nest, [nest.loops[node] for node in path]


def _choose(loop: Apply, plans: Mapping[Apply, StripPlan], taken: set[Apply]) -> Tiling | None:
    best = None
    for nest, path in _nests_around(loop, taken):
        root, band = nest.root, next(filter(None, _bands(nest, path)), None)
        if band and band.top is root.node and (band.is_tiled or _is_changed(nest, band)):
            best = Tiling(nest, band, 1) if not best or band.reductions else best
        if band:
            waits = bool(band.reductions) and root not in (band.parallel[-1], *band.reductions)
        else:
            is_long = (path[-1].most_trips or _FEWEST_TRIPS) >= _FEWEST_TRIPS
            waits = is_long and costs.waits(loop) and not _suits_lanes(plans.get(root.node))
        if waits and nest.is_parallel(root) and _gains_from_copies(nest, plans):
            return Tiling(nest, band, COPIES)
    return best


def _choose_skewing(loop: Apply, taken: set[Apply]) -> Skewing | None:
    if costs.waits_long(loop) and (found := next(_nests_around(loop, taken), None)):
        nest, (root, inner) = found
        return plan_skewing(nest, inner) if _holds_only(nest, root, inner) else None
    return None


def _choose_triangle(
    loop: CountedLoop, plans: Mapping[Apply, StripPlan], taken: set[Apply]
) -> Triangle | None:
    """Lanes would be given up all along the diagonal, if they have to test for it."""
    outer = loop.node.graph.owner if loop.node.graph else None
    if not (outer and outer.op is LOOP and costs.waits(loop.node)):
        return None
    nodes = set(subtree(outer))
    if (
        taken & nodes
        or len(nodes) > _MOST_NODES
        or (outer in plans and not plans[outer].memory.hazards)
    ):
        return None
    try:
        return Triangle(outer, loop)
    except Irregular:
        return None


def _suits_lanes(plan: StripPlan | None) -> bool:
    """Lanes beat copies where they only gather from their rows, but not where they scatter."""
    return plan is not None and not plan.memory.sweeps.arrays


def _gains_from_copies(nest: Nest, plans: Mapping[Apply, StripPlan]) -> bool:
    """Not if other work outweighs the totals, or if the copies would get in a wavefront's way."""
    inner = [node for node in nest.nodes if node.op is LOOP]
    innermost = (x for x in inner if all(node.op is not LOOP for node in x.regions[0].walk()))
    sweeps = any(plans[node].memory.sweeps.arrays for node in inner if node in plans)
    has_trips = nest.root.most_trips is None or nest.root.most_trips >= COPIES
    is_small = all(node in nest.safe for node in inner)
    return has_trips and is_small and all(map(costs.is_light, innermost)) and not sweeps


def _bands(nest: Nest, path: list[CountedLoop]) -> Iterator[Band | None]:
    """The longest first."""
    for top in range(len(path) - 1):
        if all(_holds_only(nest, *pair) for pair in pairwise(path[top:])):
            yield _band(nest, path[top:])


def _holds_only(nest: Nest, outer: CountedLoop, inner: CountedLoop) -> bool:
    """Whether all else in a loop may as well be worked out in each trip of the inner one."""
    others = [node for node in steps_of(outer) if node is not inner.node]
    sources = (nest.elements[node].array for node in others if node in nest.elements)
    return (
        all(len(x.node.args) == 1 for x in (outer, inner))
        and not (inner.node.results or any(node.regions for node in others))
        and all(node in nest.safe for node in others)
        and nest.written.keys().isdisjoint(sources)
        and costs.work(others) <= costs.LIGHT
    )


def _band(nest: Nest, loops: list[CountedLoop]) -> Band | None:
    inside = set(subtree(loops[0].node))
    accesses = {node: x for node, x in nest.elements.items() if node in inside}
    if any(not x.indices for x in accesses.values()):
        return None
    moves = {node: [nest.moves(i) for i in x.indices or ()] for node, x in accesses.items()}
    stores = [moves[node] for node in accesses if node.op is STORE]
    counters = {loop.counter for loop in nest.loops.values()}
    if not stores or not all(counters.issuperset(x) for axes in moves.values() for x in axes):
        return None

    def axes_of(loop: CountedLoop, access: list[dict[Node, int]]) -> list[int]:
        return [axis - len(access) for axis, terms in enumerate(access) if loop.counter in terms]

    reductions = [loop for loop in loops if not any(axes_of(loop, x) for x in stores)]
    parallel = [loop for loop in loops if loop not in reductions]
    if not (parallel and all(map(nest.is_parallel, parallel))):
        return None
    parallel.sort(key=lambda loop: axes_of(loop, stores[0]))
    lanes = parallel[-1]
    along = {node: axes for node, axes in moves.items() if axes_of(lanes, axes)}
    if any(axes_of(lanes, x) != [-1] or abs(x[-1][lanes.counter]) != 1 for x in along.values()):
        return None
    totals = [node for node, x in accesses.items() if node.op is LOAD and x.array in nest.written]
    if reductions and not costs.only_accumulates(loops[-1].node, totals):
        return None
    goes_down = len(reductions) == 1 and any(
        min(axes_of(reductions[0], axes), default=-1) < -1 for axes in along.values()
    )
    dense = list(dict.fromkeys(accesses[node].array for node in along))
    return Band(loops[0].node, parallel, reductions, dense, goes_down)
