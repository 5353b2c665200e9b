"""`blame`, as `Site` in `host/slopes.py` does it."""

from collections.abc import Sequence

from letrec.host.slopes import COLUMNS, NAN, ROWS, SHIFT, Site, address_of_log
from letrec.native.assembly import F64, I64, VOID, Field, Value, foreign

_FLOAT = Field(0, F64)


def _is_new_fault(x: Value) -> Value:
    size = x.intrinsic("fabs")
    return ~(size < float("inf")) & (size.convert("bitcast", I64) >> SHIFT & ROWS - 1).eq(0)


def blame(site: Site, args: Sequence[Value]) -> Value:
    f, wide = args[0].code, [arg.convert("fpext", F64) for arg in args]
    whole, result = Field(0, wide[0].type), f.variable(args[0].type, args[0])
    log = foreign("blame.log", VOID, address=address_of_log).pointer(f)
    with f.when(_is_new_fault(wide[0]).any()), f.when(log[_FLOAT].ne(0)):
        places = [f.reserve(whole.type) for _ in wide]
        # The linker gives the row, so that the code can be cached.
        symbol = foreign(f"blame.{site.digest}", VOID, address=site.row).pointer(f)
        row = symbol.convert("ptrtoint", I64)
        for place, value in zip(places, wide, strict=True):
            place[whole] = value
        with f.range(0, 8 * args[0].lanes, 8) as lane:
            values = [(place + lane)[_FLOAT] for place in places]
            with f.when(_is_new_fault(values[0])):
                for column, value in enumerate(values):
                    (log + row * (8 * COLUMNS))[Field(8 * column, F64)] = value
                (places[0] + lane)[_FLOAT] = (row << SHIFT | NAN).convert("bitcast", F64)
        result.value = places[0][whole].convert("fptrunc", args[0].element)
    return result.value
