"""The derivative of every primitive that has one, grouped by subject."""

from letrec.autodiff.reverse.rules import (
    aggregate,
    array,
    checkpoint,
    control,
    custom,
    heap,
    kernel,
    lanes,
    rows,
    scalar,
    tape,
)

_SUBJECTS = aggregate, array, checkpoint, control, custom, heap, kernel, lanes, rows, scalar, tape
RULES = {op: rule for subject in _SUBJECTS for op, rule in subject.RULES.items()}
