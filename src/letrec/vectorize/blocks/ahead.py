"""The work ahead of a plain loop, as a function for one trip and its copy for a block of them."""

from collections.abc import Mapping, Sequence

from letrec.analysis.buffers import Buffers
from letrec.analysis.effects import Effects
from letrec.analysis.moves import whole
from letrec.ir.builder import Builder
from letrec.ir.nodes import Apply, Constant, Graph, Node
from letrec.ir.traversal import substitute
from letrec.ir.types import INT
from letrec.primitives.array import INDEX, LOAD, SLICE, WRITABLE
from letrec.primitives.mapping import OWN_ROW
from letrec.primitives.scalar import ADD, CAST
from letrec.vectorize.axis.stacks import stack_type
from letrec.vectorize.blocks.fission import Fission
from letrec.vectorize.blocks.handing import Handing
from letrec.vectorize.blocks.interference import arrays_to_test, holders_of_arrays
from letrec.vectorize.blocks.trips import copy_trip, prepare
from letrec.vectorize.items.limits import FitVariation
from letrec.vectorize.items.variation import free_values


class Ahead:
    """The function takes the number of a trip, and then what is `given`. It may raise `Unfit`.

    A float that is foreseen is given as a vector, and the loop stands for what takes the number of
    a trip to its place there. `rows` has the node that indexes each of the fission's own rows.
    """

    def __init__(
        self, fission: Fission, rows: Mapping[Apply, Apply], effects: Effects, buffers: Buffers
    ) -> None:
        self.fission, course = fission, fission.course
        trip = Graph("item", course.loop.position)
        b, number = Builder(trip, position=trip.position), trip.add_parameter(INT, "trip")
        # An array that the rest writes stays out of the call, so that threads can tell its rows.
        targets = {x for x, _ in fission.written if isinstance(x, Node)}
        for test in (x for x in fission.ahead if x.op is WRITABLE):
            while isinstance(view := test.args[0], Apply) and view.op in (INDEX, SLICE):
                test.args[0] = view.args[0]
        asked = [x for x in fission.ahead if course.is_fixed(x) and targets.intersection(x.args)]
        outside = (x for x in free_values(course.loop) if not isinstance(x, Constant))
        known = {x: trip.add_parameter(x.type, x.name) for x in (*outside, *asked)}
        given = {parameter: value for value, parameter in known.items()}
        offset, foreseen = trip.add_parameter(INT, "offset"), dict[Node, Node]()
        for value in course.foreseen:
            given[vector := trip.add_parameter(stack_type(value.type))] = value
            foreseen[value] = b.emit(
                CAST, b.emit(LOAD, vector, b.emit(ADD, number, offset)), type=value.type
            )
        given[offset] = course.loop
        variables = course.variables(b, number, [foreseen.get(x, x) for x in course.carried])
        values = dict[Node, Node](zip(course.body.parameters, variables, strict=True))
        cloner = copy_trip(trip, [x for x in fission.ahead if x not in asked], values | known)
        for node in filter(None, map(cloner.values.get, dict.fromkeys(rows.values()))):
            assert isinstance(node, Apply)
            node.args[1] = Builder.ahead_of(node).emit(OWN_ROW, node.args[1])
        self.handing = Handing(fission, b, [cloner.values[x] for x in fission.handed])
        b.ret(self.handing.result)
        trip.result_type = self.handing.result.type
        substitute([trip], dict[Node, Node](known))
        prepare(trip)

        used = {arg for node in trip.walk() for arg in node.args}
        trip.parameters[1:] = [x for x in trip.parameters[1:] if x in used]
        self.given: Sequence[Node] = [given[x] for x in trip.parameters[1:]]
        self.variation = FitVariation(trip, [whole(number)], number)
        self.handing.require_own(self.variation)
        self.apart = arrays_to_test(fission, self.given, self.variation.nodes, effects, buffers)
        """Values and arrays that must not overlap."""
        is_tested = self.handing.must_be_new
        self.holders = list(holders_of_arrays(self.given, course.loop)) if is_tested else []
