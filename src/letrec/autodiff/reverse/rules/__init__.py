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
    rows,
    scalar,
    summed,
    tape,
)

_SUBJECTS = (
    *(aggregate, control, heap, scalar, tape),
    *(array, fourier, kernel, lanes, rows),
    *(checkpoint, custom, summed),
)
RULES = {op: rule for subject in _SUBJECTS for op, rule in subject.RULES.items()}
