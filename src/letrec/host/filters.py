"""The filters of `warnings`, as a compiled `with` block found them."""

import warnings


class SavedFilters:
    """It also restores them when it is dropped, since a stop runs no `__exit__`."""

    def __init__(self) -> None:
        self._open = [warnings.catch_warnings()]
        self._open[0].__enter__()

    def restore(self) -> None:
        if self._open:
            self._open.pop().__exit__(None, None, None)

    __del__ = restore
