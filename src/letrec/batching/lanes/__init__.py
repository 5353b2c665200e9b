"""Calls of one recursion at many points, as one call on arrays with a *lane* for each point.

A loop that walks the same structure with another number in each trip, as an interpreter of
expressions does, spends its time on the walk. So now and then it looks ahead, collects the
arguments of its coming trips, and walks once for all of them. Each trip then takes its result.

Looking ahead has no effect and never raises. Where it would, or would not pay, the loop goes on as
it was written.
"""

from itertools import dropwhile

from letrec.analysis.effects import Effects
from letrec.analysis.rounding import Rounding
from letrec.batching.lanes.lookahead import look_ahead
from letrec.batching.lanes.sites import CallSite
from letrec.batching.lanes.variation import Points
from letrec.batching.lanes.widening import PointWidener
from letrec.batching.report import Report
from letrec.ir.control import CALL, callee
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Graph
from letrec.ir.types import Heap, parts
from letrec.transforms.simplify import simplify
from letrec.vectorize.items.limits import Unfit


def _require_common_walk(points: Points, call: Apply) -> None:
    """Lanes that soon part, with no structure to keep them together, gain less than threads."""
    types = (parameter.type for function in points.functions for parameter in function.parameters)
    walks_objects = any(isinstance(part, Heap) for type_ in types for part in parts(type_))
    for function in () if walks_objects else points.functions:
        rest = dropwhile(lambda node: not points.divides(node), function.walk())
        if any(node.op is CALL and callee(node) is function for node in rest):
            raise Unfit("each point recurses to a depth of its own", call)


def run_across_lanes(entry: Graph, calls: list[Apply], report: Report) -> None:
    effects, rounding, chosen = Effects(Manager(entry)), Rounding(entry), []
    for call in calls:
        try:
            site = CallSite(call)
            variation = Points(call, site.varying)
            _require_common_walk(variation, call)
            site.require_no_interference(variation.functions, effects)
            exact = not rounding.is_only_summed(site.body, variation.functions)
            chosen.append((site, PointWidener(variation, exact)))
        except Unfit as unfit:
            report.note_call(call, *unfit.args)
        else:
            report.note_call(call)
    for site, widener in chosen:
        look_ahead(site, widener)
    if chosen:
        simplify(entry)
