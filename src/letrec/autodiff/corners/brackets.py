"""Refuses the derivative of a bracketing search, such as bisection.

Its result depends on the differentiated values only through its tests, so the derivative of the
path taken is that of the first bracket, and not that of the root. A search is known by its data
flow, whatever loop, recursion, array or object carries it:

- two *ends* go round, and nothing that is differentiated enters their arithmetic;
- each is either kept or replaced by a *probe* that is computed from both;
- a test of the probe, which depends on what is differentiated, decides.

One end and a step that shrinks each time are the same search, and so is a grid of probes from which
the next ends are picked. The secant method and regula falsi compute the probe from the function's
values, and so their derivatives converge with them.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, permutations
from typing import NamedTuple

from letrec.analysis.moves import Holder, Location, Slot, type_of, whole
from letrec.autodiff.corners.dependences import (
    Dependences,
    arms_around,
    conditions,
    holds_floats,
    holds_ints,
)
from letrec.autodiff.leaves import is_float
from letrec.errors import CompileError
from letrec.ir.components import reachable, strongly_connected
from letrec.ir.control import CALL, LOOP
from letrec.ir.nodes import Apply, Constant, Graph, Result
from letrec.ir.primitive import Primitive, Role
from letrec.primitives import scalar as op
from letrec.primitives.array import LOAD
from letrec.primitives.kernel import KERNEL, Reduce
from letrec.transforms.scalar_rules import number

_TESTS = frozenset({op.LESS, op.LESS_EQUAL, op.GREATER, op.GREATER_EQUAL, op.SIGN, op.SIGN_BIT})
_SUMS = frozenset({op.ADD, op.SUBTRACT})
_SCALINGS = frozenset({op.MULTIPLY, op.DIVIDE})
_HALVINGS = frozenset({op.FLOOR_DIVIDE, op.RIGHT_SHIFT})
_SCALES = frozenset(
    {op.SQRT, op.CBRT, op.POWER, op.EXP, op.EXP2, op.EXPM1, op.LOG, op.LOG2, op.LOG10, op.LOG1P}
    | {op.TAN, op.ARCTAN, op.SINH, op.ARCSINH, op.ARCTANH}
)
"""The functions by which a probe may be a mean on another scale."""
_ARITHMETIC = _SUMS | _SCALINGS | _SCALES | {op.NEGATIVE, op.ABSOLUTE}
_SLOWEST = 0.999


def refuse_searches(graph: Dependences) -> None:
    for cycle in chain((_Cycle(graph, each) for each in _cycles(graph)), _grid_cycles(graph)):
        if test := cycle.search():
            raise CompileError(
                "this test steers a bracketing search, such as bisection, whose result depends on "
                "the differentiated values only through its tests; its derivative would be that "
                "of the bracket, not of the point found",
                test.position,
                "for a root `x` of `f`, write `x = stop_gradient(x)` and then take one Newton "
                "step, `x - f(x) / grad(f)(x)`, or give the search a `custom_jvp` rule; "
                "`stop_gradient` alone is enough where only the value at an optimum is used",
            )


def _cycles(graph: Dependences) -> Iterator[list[Location]]:
    """Each, and its part in each loop or recursion: a search may feed the next one's bracket."""
    for cycle in strongly_connected(filter(holds_floats, list(graph.computed)), graph.operands):
        if len(cycle) == 1:
            continue
        yield cycle
        scopes: defaultdict[Graph | None, list[Location]] = defaultdict(list)
        for at in cycle:
            scopes[None if at in graph.stored else _scope(at[0])].append(at)
        memory = scopes.pop(None, [])
        for members in scopes.values() if len(scopes) > 1 else ():
            inside = dict.fromkeys(members + memory)
            edges = {at: [s for s in graph.operands(at) if s in inside] for at in inside}
            yield from (part for part in strongly_connected(edges, edges.__getitem__) if part[1:])


def _scope(holder: Holder) -> Graph | None:
    """The innermost loop or function."""
    region = holder if isinstance(holder, Graph) else getattr(holder, "graph", None)
    while region and region.owner and region.owner.op is not LOOP:
        region = region.owner.graph
    return region


def _primitive(at: Location) -> Primitive | None:
    node = at[0]
    if isinstance(node, Result) and node.source.op is KERNEL:
        sink = node.source.attr.sinks[node.source.results.index(node)]
        return sink.op if isinstance(sink, Reduce) else None
    return node.op if isinstance(node, Apply) else None


def _number(at: Location) -> float | None:
    return number(at[0]) if isinstance(at[0], Constant) else None


def _uncast(at: Location) -> Location:
    node = at[0]
    return whole(node.args[0]) if isinstance(node, Apply) and node.op is op.CAST else at


class _Move(NamedTuple):
    """A node that replaces an end. An end in memory may be written on every trip."""

    end: int
    site: Apply
    is_optional: bool
    probes: frozenset[Location]


class _Cycle:
    """Floats that depend on one another from one trip to the next."""

    def __init__(self, graph: Dependences, members: list[Location]) -> None:
        self.graph = graph
        self.members = dict.fromkeys(members)
        self.arithmetic = {at: _primitive(at) for at in members if at in graph.computed}

    def search(self) -> Apply | None:
        """The test that steers these floats as a search, if one does."""
        graph, primitives = self.graph, set(self.arithmetic.values())
        if not primitives:
            return None
        outside = [s for at in self.arithmetic for s in graph.computed[at] if s not in self.members]
        # Sums alone narrow no bracket, as in Euclid's algorithm, unless their steps shrink.
        steps = list(filter(self._shrinks, outside)) if primitives <= _SUMS else []
        if any(at not in steps and at in graph.active for at in outside):
            return None
        if primitives <= _SUMS:
            test = self._steered_by(steps) if steps else self._steered_slowly(outside)
            factors = (factor for at in outside for factor in self._factors(at))
            if not test and (steps or any(map(self._shrinks, factors))):
                test = self._steered_pick()
        elif not outside and primitives <= _SUMS | _SCALINGS:
            return None  # a mean takes a constant or a root, unlike an elimination with pivots
        elif not primitives <= _ARITHMETIC:
            test = self._steered_ends(by_one_probe=True)
        else:
            test = self._steered_ends() or self._steered_pair() or self._steered_weights(outside)
            test = test or self._steered_grid() or self._steered_ends(by_one_probe=True)
        return test if test and self._reaches_result() else None

    def _reaches_result(self) -> bool:
        def unpolished(at: Location) -> list[Location]:
            return [] if self._is_newton_step(at) else self.graph.operands(at)

        return any(at in self.members for at in reachable(self.graph.results(), unpolished))

    def _is_newton_step(self, at: Location) -> bool:
        """`x - f(x) / f'(x)` has the slope of the root, whatever that of `x` is."""
        graph = self.graph
        if _primitive(at) is not op.SUBTRACT or at in self.members or at not in graph.computed:
            return False
        points, steps = (reachable([side], graph.copies) for side in graph.computed[at])
        quotients = [step for step in steps if _primitive(step) is op.DIVIDE]
        if len(quotients) != 1 or quotients[0] in self.members:
            return False
        residual, slope = graph.computed[quotients[0]]
        factors = graph.computed[residual] if _primitive(residual) is op.MULTIPLY else [residual]
        is_difference = any(_primitive(f) in _SUMS for f in reachable(factors, graph.copies))
        found = set(filter(graph.operands, points))
        above, below = (reachable([side], graph.operands) for side in (residual, slope))
        are_read = all(map(found.intersection, (above, below)))
        # A constant factor of the function is one of its slope too. Any other damps the step.
        shared = {_number(at) or at for at in below}
        is_damped = any(
            found.isdisjoint(reads) and shared.isdisjoint(_number(at) or at for at in reads)
            for reads in (reachable([factor], graph.operands) for factor in factors)
        )
        return is_difference and are_read and residual in graph.active and not is_damped

    # Two ends.

    def _operands(self, at: Location) -> list[Location]:
        return self.graph.operands(at)

    def _copies(self, at: Location) -> list[Location]:
        return [source for source in self.graph.copies(at) if source in self.members]

    def _variables(self) -> list[list[Location]]:
        """The sets of locations in which a value can stay from one trip to the next."""
        parts = strongly_connected(self.members, self._copies)
        return [p for p in parts if len(p) > 1 or p[0] in self._copies(p[0]) or self._is_stored(p)]

    def _is_stored(self, variable: list[Location]) -> bool:
        return any(at in self.graph.stored or isinstance(at[0], Slot) for at in variable)

    def _steered_ends(self, by_one_probe: bool = False) -> Apply | None:
        """Time steps clamp and pack their state too, but give no two variables one value."""
        for first, second in permutations(self._moves_of_ends(unpacks=by_one_probe), 2):
            if by_one_probe and first.probes.isdisjoint(second.probes):
                continue
            # Adaptive quadrature goes into both halves.
            are_calls = first.site.op is second.site.op is CALL
            if first.end == second.end or (are_calls and not _exclude(first.site, second.site)):
                continue
            is_chosen = second.is_optional or self._steering(second.site)
            if is_chosen and (test := self._steering(first.site)):
                return test
        return None

    def _moves_of_ends(self, unpacks: bool) -> Iterator[_Move]:
        variables = self._variables()
        owners = {at: index for index, variable in enumerate(variables) for at in variable}

        scalars = {at for v in variables if not self._is_stored(v) for at in v}

        def is_packed(at: Location) -> bool:
            """Whether this only holds copies of the ends, as in `np.mean([low, high])`."""
            held = reachable([at], lambda a: [] if a in scalars else self._copies(a))
            return at not in scalars and self.arithmetic.keys().isdisjoint(held)

        stops = {at for at in owners if not (unpacks and is_packed(at))}

        def within_trip(at: Location) -> list[Location]:
            return [] if at in stops else [s for s in self._operands(at) if s in self.members]

        for at, end in owners.items():
            for source in self._copies(at):
                probe = reachable(reachable([source], self._copies), within_trip)
                if owners.get(source) != end and len({owners.get(p) for p in probe} - {None}) > 1:
                    is_optional = not self._is_stored(variables[end])
                    copied = reachable([source], lambda a: [] if a in owners else self._copies(a))
                    probes = frozenset(self.arithmetic.keys() & copied)
                    sites = self.graph.sites[source, at]
                    yield from (_Move(end, site, is_optional, probes) for site in sites)

    def _steered_pair(self) -> Apply | None:
        """Both ends are in one list or array, and the test says at which the probe is stored."""
        for at in (at for at in self.members if self._is_stored([at])):
            for source in self._copies(at):
                sites = [s for s in self.graph.sites[source, at] if s.op.has(Role.WRITTEN)]
                places = {tuple(map(number, site.args[1:-1])): site for site in sites}
                first, second = places.get((0,)), places.get((1,))
                if first and second and _exclude(first, second) and (test := self._steering(first)):
                    return test
                indices = [whole(index) for site in sites for index in site.operands(Role.INDEX)]
                if len(self.arithmetic) <= 3 and (test := self._test_behind(indices)):
                    return test
        return None

    def _steered_weights(self, outside: list[Location]) -> Apply | None:
        """A test may choose by arithmetic: `low = below * middle + (1 - below) * low`."""
        graph = self.graph
        factors = [
            at
            for at in outside
            if any(p is op.MULTIPLY and at in graph.computed[m] for m, p in self.arithmetic.items())
        ]
        weights = [at for at in reachable(factors, graph.operands) if not holds_floats(at)]
        is_halved = any(_number(at) in (2, 0.5) for at in outside)
        is_closed = all(at in factors or _number(at) in (2, 0.5) for at in outside)
        return self._test_behind(weights) if is_halved and is_closed else None

    def _steered_grid(self) -> Apply | None:
        """The ends are picked from points that divide the distance between the last ones."""
        graph = self.graph
        scaled = [
            s for at, p in self.arithmetic.items() if p in _SCALINGS for s in graph.computed[at]
        ]
        if not any(
            self.arithmetic.get(at) is op.SUBTRACT and self.members.keys() >= {*graph.computed[at]}
            for at in reachable(scaled, graph.copies)
        ):
            return None
        return self._steered_pick()

    def _steered_pick(self) -> Apply | None:
        """The test that says which element of an array goes on to the next trip."""
        graph = self.graph
        sites = (
            site for at in self.members for s in self._copies(at) for site in graph.sites[s, at]
        )
        return self._test_behind([whole(i) for s in sites if s.op is LOAD for i in s.args[1:]])

    # One end and a step.

    def _same_size(self, at: Location) -> list[Location]:
        """What this is up to its sign, or zero."""
        graph, primitive = self.graph, _primitive(at)
        if primitive is op.MULTIPLY:
            sizes = [factor for factor in graph.computed[at] if not self._is_sign(factor)]
            return sizes if len(sizes) == 1 else []
        return graph.computed[at] if primitive is op.NEGATIVE else graph.copies(at)

    def _factors(self, at: Location) -> list[Location]:
        return self.graph.computed[at] if _primitive(at) in _SCALINGS else []

    def _is_sign(self, at: Location) -> bool:
        origins = [o for o in reachable([at], self.graph.copies) if not self.graph.copies(o)]
        return all(_primitive(o) in (op.SIGN, op.CAST) or _number(o) in (-1, 0, 1) for o in origins)

    def _shrinks(self, step: Location, most: float = 0.5) -> bool:
        """Whether this has the size of a variable that each trip cuts by a constant factor."""
        graph = self.graph
        for at in reachable([step], self._same_size):
            node = at[0]
            if self._decays(at, most):
                return True
            if isinstance(node, Apply) and node.op in _SCALINGS:
                kept, factor = sorted(node.args, key=lambda arg: number(arg) is not None)
                ratio = (number(factor) or 1) ** (-1 if node.op is op.DIVIDE else 1)
                before = reachable([whole(kept)], graph.copies) if 0 < ratio <= most else []
                if at not in before:
                    continue
                parts = strongly_connected(before, graph.copies)
                may_stay = any(len(p) > 1 or p[0] in graph.copies(p[0]) for p in parts)
                others = [s for b in before if b != at for s in graph.computed.get(b, [])]
                if not (may_stay or at in reachable(others, graph.operands)):  # or may grow
                    return True
        return False

    def _dwindles(self, step: Location) -> bool:
        """Whether this is divided by a count, or now and then scaled and never added to."""
        graph = self.graph
        for at in reachable([step], self._same_size):
            if at in graph.active or not (factors := self._factors(at)):
                continue
            divides = _primitive(at) is op.DIVIDE
            for size, ratio in [factors] if divides else permutations(factors):
                before = reachable([size], graph.copies)
                if at in before and at not in reachable([ratio], graph.operands):
                    computed = (b for b in before if b in graph.computed)
                    fed = (b for b in computed if at in reachable([b], graph.operands))
                    return all(_primitive(b) in _SCALINGS for b in fed)
            divisors = reachable(factors[1:], graph.operands) if divides else ()
            if at not in divisors and any(_is_count(graph, _uncast(d)) for d in divisors):
                return True
        return False

    def _decays(self, at: Location, most: float) -> bool:
        """The same size in closed form, such as `width * 0.5**k` or `width / 2**k`."""

        def numerators(at: Location) -> list[Location]:
            return self._factors(at)[: 1 if _primitive(at) is op.DIVIDE else None]

        above = reachable([at], numerators)
        below = [self._factors(a)[1] for a in above if _primitive(a) is op.DIVIDE]
        is_divided = any(self._ratio(b) >= 1 / most or self._is_power(b) for b in below)
        return is_divided or any(0 < self._ratio(a) <= most for a in above)

    def _is_power(self, value: Location) -> bool:
        """Whether this is an int that is shifted, or multiplied again and again as by `**`."""
        copies = self.graph.copies
        for at in reachable([_uncast(value)], copies):
            if isinstance(node := at[0], Apply) and not holds_floats(at):
                is_repeated = at in reachable(map(whole, node.args), copies)
                if node.op is op.LEFT_SHIFT or (node.op is op.MULTIPLY and is_repeated):
                    return True
        return False

    def _ratio(self, at: Location) -> float:
        """By what a power of a constant is multiplied as its exponent counts on, or else one."""
        node = _uncast(at)[0]
        if not (isinstance(node, Apply) and node.op is op.POWER):
            return 1
        base, exponent = number(node.args[0]) or 1, _uncast(whole(node.args[1]))[0]
        if is_float(type_of(exponent)):
            return 1
        is_negated = isinstance(exponent, Apply) and exponent.op is op.NEGATIVE
        return 1 / base if is_negated else base

    def _steered_by(self, steps: list[Location]) -> Apply | None:
        """A test may choose whether to take a step, or which way."""
        graph, sizes = self.graph, reachable(steps, self._same_size)
        sites = [node for at in self.arithmetic if isinstance(node := at[0], Apply)]
        for at in (*self.members, *sizes):
            sites += [site for source in graph.copies(at) for site in graph.sites[source, at]]
        products = reachable(sizes, self._factors)
        factors = (factor for at in products for factor in graph.computed.get(at, []))
        signs = list(filter(self._is_sign, factors))
        return next(filter(None, map(self._steering, sites)), None) or self._test_behind(signs)

    def _steered_slowly(self, outside: list[Location]) -> Apply | None:
        """Motion under drag has such steps too, but neither turns at a test nor tries ahead."""
        graph = self.graph
        shrinking = [at for at in outside if self._shrinks(at, _SLOWEST)]
        steps = shrinking or list(filter(self._dwindles, outside))
        if not (test := self._steered_by(steps) if steps else None):
            return None
        sizes = set(reachable(steps, self._same_size))
        signs = filter(self._is_sign, (factor for at in sizes for factor in self._factors(at)))
        ways = {p for at, p in self.arithmetic.items() if sizes.intersection(graph.computed[at])}
        turns = ways == _SUMS or bool(self._test_behind(list(signs)))
        turns = turns or any(_primitive(at) is op.NEGATIVE for at in sizes - set(steps))
        numbers = {_number(factor) for at in sizes for factor in self._factors(at)}
        turns = turns or any(x and -x in numbers for x in numbers)
        kept = {at for variable in self._variables() for at in variable}
        read = reachable(map(whole, test.args), lambda at: [] if at in kept else graph.operands(at))
        # An integrator that adapts its step tries ahead too.
        tries_ahead = shrinking and kept.intersection(read) and sizes.intersection(read)
        return test if turns or tries_ahead else None

    # Tests.

    def _steering(self, site: Apply) -> Apply | None:
        """The comparison of a probe on which it depends whether `site` makes its copy."""
        return self._test_behind(list(map(whole, conditions(site))))

    def _test_behind(self, choices: list[Location]) -> Apply | None:
        def logic(at: Location) -> list[Location]:
            return [] if _as_test(at) else self.graph.causes(at)

        tests = filter(None, map(_as_test, reachable(choices, logic)))
        return next(filter(self._reads_function_of_probe, tests), None)

    def _reads_function_of_probe(self, test: Apply) -> bool:
        """To compare the probe itself with a value only finds the cell that the value lies in."""
        graph = self.graph

        def until_cycle(at: Location) -> list[Location]:
            return [] if at in self.members else graph.causes(at)

        def meets_cycle(found: list[Location]) -> bool:
            return any(at in self.members for at in found)

        operands = [whole(arg) for arg in test.args]
        others = [at for at in operands if not meets_cycle(reachable([at], graph.copies))]
        read = reachable(others, until_cycle)
        return meets_cycle(read) and any(a in graph.active and a not in self.members for a in read)


class _GridCycle(_Cycle):
    """Ints that a constant scales to points on a grid. Other ints are counts and indices."""

    def _operands(self, at: Location) -> list[Location]:
        return self.graph.causes(at)

    def search(self) -> Apply | None:
        graph = self.graph
        if not (test := self._steered_ends()):
            return None
        used = reachable(graph.results(), graph.operands)
        tried = self._points(reachable(map(whole, test.args), graph.operands))
        found = {at for at, spacing in self._points(used).items() if spacing in tried.values()}
        # Interpolation in the cell that was found has a slope, and so has a Newton step.
        for sides in (graph.computed.get(at, []) for at in used if _primitive(at) is op.SUBTRACT):
            fixed = [side for side in sides if side not in graph.active]
            if len(fixed) == 1 and found.intersection(reachable(fixed, graph.operands)):
                return None
        return test if found else None

    def _points(self, values: list[Location]) -> dict[Location, object]:
        """Those that are one of these ints times a spacing, with that spacing."""
        graph, found = self.graph, dict[Location, object]()
        for at in values:
            if at in graph.computed and at not in graph.active and _primitive(at) in _SCALINGS:
                for count, spacing in permutations(graph.computed[at], 2):
                    ints = reachable([_uncast(count)], graph.int_causes)
                    if not holds_floats(ints[0]) and not self.members.keys().isdisjoint(ints):
                        found[at] = _primitive(at), _number(spacing) or spacing
        return found


def _is_count(graph: Dependences, at: Location) -> bool:
    """Whether this is an int that follows from one that each trip adds a constant to."""
    ints = reachable([at], graph.int_causes) if holds_ints(at) else []
    cycles = strongly_connected(ints, graph.int_causes)
    sums = (a for cycle in cycles if cycle[1:] for a in cycle if _primitive(a) in _SUMS)
    return any(_number(term) for a in sums for term in graph.causes(a))


def _grid_cycles(graph: Dependences) -> Iterator[_GridCycle]:
    halvings = [at for at in graph.observed if _primitive(at) in _HALVINGS and holds_ints(at)]
    for cycle in strongly_connected(halvings, graph.int_causes):
        if cycle[1:] and any(_primitive(at) in _HALVINGS for at in cycle):
            yield _GridCycle(graph, cycle)


def _as_test(at: Location) -> Apply | None:
    node = at[0]
    if isinstance(node, Apply) and node.op in _TESTS and is_float(node.args[0].type):
        return node
    return None


def _exclude(first: Apply, second: Apply) -> bool:
    """Whether a run of their function reaches at most one of two nodes."""
    for one, other in ((first, second), (second, first)):
        around = set(arms_around(other))
        for arm in set(arms_around(one)) - around:
            assert arm.owner and arm.terminator
            if not around.isdisjoint(arm.owner.regions) or arm.terminator.attr is not arm.owner:
                return True
    return False
