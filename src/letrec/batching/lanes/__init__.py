"""Calls of one recursion at many points, as one call on arrays with a *lane* for each point.

A loop that walks the same structure with another number in each trip, as an interpreter of
expressions does, spends its time on the walk. So now and then it looks ahead, collects the
arguments of its coming trips, and walks once for all of them. Each trip then takes its result.

Looking ahead has no effect and never raises. Where it would, or would not pay, the loop goes on as
it was written.
"""

from letrec.analysis.effects import Effects
from letrec.analysis.rounding import Rounding
from letrec.batching.lanes.lookahead import look_ahead
from letrec.batching.lanes.sites import Site
from letrec.batching.lanes.variation import Points
from letrec.batching.lanes.widening import PointWidener
from letrec.batching.report import Report
from letrec.batching.widening.variation import Unfit
from letrec.ir.manager import Manager
from letrec.ir.nodes import Apply, Graph
from letrec.transforms.simplify import simplify


def run_across_lanes(entry: Graph, calls: list[Apply], report: Report) -> None:
    effects, rounding, chosen = Effects(Manager(entry)), Rounding(entry), []
    for call in calls:
        try:
            site = Site(call)
            variation = Points(call, site.varying)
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
