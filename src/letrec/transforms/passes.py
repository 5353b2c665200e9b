"""Running a list of passes. `pipeline.py` has the lists for typed IR."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from letrec.host.progress import working_on
from letrec.ir.nodes import Graph
from letrec.ir.primitive import IRError
from letrec.transforms.closures import close

Passes = Mapping[str, Callable[..., Any]]

UNTYPED: Passes = {"close": close}
"""For each function that a front end has parsed. Inference follows."""


def run(passes: Passes, function: Graph, until: str | None = None) -> dict[str, Any]:
    """Run the passes up to the one named, and give their reports.

    With `LETREC_VERIFY` set, the verifier follows each.
    """
    reports = {}
    for name, each in passes.items():
        working_on(f"the pass '{name}'")
        reports[name] = each(function)
        if os.environ.get("LETREC_VERIFY"):
            from letrec.ir.verifier import verify

            try:
                verify(function)
            except IRError as error:
                raise IRError(f"after the pass '{name}': {error}") from error
        if name == until:
            break
    return reports
