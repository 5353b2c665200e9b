"""The derivative of every primitive that has one, grouped by subject."""

from letrec.autodiff.reverse.rules import (
    aggregate,
    array,
    checkpoint,
    control,
    custom,
    fourier,
    heap,
    kernel,
    lanes,
    pieces,
    rows,
    scalar,
    tape,
)

_SUBJECTS = (
    *(aggregate, control, heap, scalar, tape),
    *(array, fourier, kernel, lanes, rows),
    *(checkpoint, custom, pieces),
)
RULES = {op: rule for subject in _SUBJECTS for op, rule in subject.RULES.items()}
