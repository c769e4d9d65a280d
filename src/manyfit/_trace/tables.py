"""`table[int(s[0])]` and `grid[x, y]`, in a function of single numbers, such as the step of a rollout."""

import functools
import math
import operator
from typing import Any

import numpy as np

from .arrays.unrolled import Unrolled, objects
from .driver import Recorder
from .refusals import TraceError
from .stand_ins import Traced
from .substitutes import numbers
from .substitution import Substitution

_MOST_ENTRIES = 2**23  # whose positions float32 holds exactly
_MOST_CHOICES = 256  # among traced entries; and entries that one index takes


class TableRecorder(Recorder):
    def __init__(self) -> None:
        super().__init__()
        self.in_range: list[Traced] = []  # where one of these is false, the function would have raised

    def looked_up(self, table: Any, index: Any) -> Any:
        items = index if type(index) is tuple else (index,)
        keys = [item for item in items if isinstance(item, Traced)]
        is_plain = all(isinstance(item, Traced | slice | int | np.integer) for item in items)
        if not keys or not is_plain or any(key.shape or key.is_truth for key in keys):
            return None
        entries = table.entries if isinstance(table, Unrolled) else np.asarray(table)
        kept = [item for item in items if isinstance(item, Traced | slice)]
        entries = entries[tuple(slice(None) if isinstance(item, Traced) else item for item in items)]
        entries = np.moveaxis(entries, [k for k, item in enumerate(kept) if type(item) is not slice], range(len(keys)))
        lengths, shape = entries.shape[: len(keys)], entries.shape[len(keys) :]
        most = _MOST_ENTRIES if entries.dtype.kind in "biuf" else _MOST_CHOICES
        if not 0 < entries.size <= most or math.prod(shape) > _MOST_CHOICES:
            raise TraceError(f"it takes {math.prod(shape):,} of {entries.size:,} entries by a computed index.")
        flat = self.const(0)
        for key, n in zip(keys, lengths, strict=True):
            self.in_range.append(is_inside := (key >= -n) & (key < n) & (np.floor(key) == key))
            flat = flat * n + self.apply("where", is_inside, key + (key < 0) * n, self.const(0))
        columns = entries.reshape(math.prod(lengths), -1).T
        return Unrolled.of(self, objects((self._entry(column, flat) for column in columns), shape))

    def _entry(self, column: np.ndarray, flat: Traced) -> Any:
        if column.dtype.kind in "biuf":
            found = self.apply("lookup", self.table(column.astype(float)) + flat)
            return found != 0 if column.dtype == bool else found
        found = column[0]
        for k in range(1, len(column)):
            found = np.where(flat == k, column[k], found)
        return found

    def unless_out_of_range(self, values: list[Any]) -> list[Any]:
        """What one run of the function returns: NaN, if it would have raised."""
        if not self.in_range:
            return values
        holds, nan = functools.reduce(operator.and_, self.in_range), self.const(math.inf) - self.const(math.inf)
        return [self.apply("where", holds, value, nan) for value in values]


class TableSubstitution(Substitution):
    """In which `int` lets traced values through too."""

    def __init__(self, recorder: TableRecorder) -> None:
        super().__init__(recorder)
        self._builtins["int"] = numbers.conversion(int)

    def _class(self, kind: type) -> Any:
        return numbers.conversion(kind) if kind is int else super()._class(kind)
