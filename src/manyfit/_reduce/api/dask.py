"""Reductions of Dask arrays. A chunk is one local call; where slices span chunks, their states merge in a tree."""

import functools
import math
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np

from ..._backends import find
from ..._backends.threads import as_one_task
from ..arguments.prepare import Options, reduced_axes
from .local import Where, of_array, of_function


@dataclass(frozen=True)
class _Reduction:
    operation: str
    function: Callable[..., Any] | None
    axes: tuple[int, ...]
    device: str | None
    dtype: Any
    ddof: float

    @property
    def name(self) -> str:
        return self.operation.removeprefix("nan")

    @property
    def prefix(self) -> str:
        return "nan" if self.operation.startswith("nan") else ""

    def local(
        self, blocks: Sequence[Any], operation: str, dtype: Any = None, ddof: float = 0, *, quiet: bool = True
    ) -> dict[str, Any]:
        options = self.axes, True, dtype, ddof
        with as_one_task():
            if self.function is None:
                return of_array(operation, blocks[0], options, self.device, quiet)
            return of_function(operation, self.function, blocks, options, self.device, quiet)

    def whole(self, *blocks: Any) -> np.ndarray:
        """Of a chunk that holds whole slices."""
        return _record(self.local(blocks, self.operation, self.dtype, self.ddof, quiet="arg" not in self.name))

    def state(self, *blocks: Any, result: np.dtype, corner: Sequence[int], shape: Sequence[int]) -> np.ndarray:
        """Of a chunk that begins at `corner` of the whole `shape`. Floats are kept wide from here on."""
        name, prefix = self.name, self.prefix
        extent = [np.broadcast_shapes(*map(np.shape, blocks))[axis] for axis in self.axes]
        if name == "sum":
            dtype = np.promote_types(result, np.float32) if result.kind == "f" else self.dtype
            total = self.local(blocks, self.operation, dtype)["sum"]
            return _record({"sum": total.astype(np.promote_types(result, float) if result.kind in "fc" else result)})
        if name in ("min", "max"):
            return _record(self.local(blocks, self.operation, self.dtype))
        if name.startswith("arg"):
            places = np.unravel_index(self.local(blocks, self.operation, self.dtype)[name], extent)
            moved = [place + corner[axis] for place, axis in zip(places, self.axes, strict=True)]
            index = np.ravel_multi_index(moved, [shape[axis] for axis in self.axes])
            return _record({name: index} | self.local(blocks, prefix + name[3:], self.dtype))
        if name == "summarize":
            state, prefix = self.local(blocks, name), "nan"
        else:
            state = {"count": self._count(blocks) if prefix else math.prod(extent)}
        wide = np.promote_types(result, float)
        for moment in ("mean",) if name == "mean" else ("mean", "var"):
            if np.asarray(state.get(moment)).dtype != wide:
                state |= self.local(blocks, prefix + moment, wide)
        return _record(state)

    def _count(self, blocks: Sequence[Any]) -> np.ndarray:
        if self.function is None:
            return self.local([blocks[0] == blocks[0]], "sum")["sum"]
        options = self.axes, True, None, 0
        with as_one_task():
            return of_function("sum", self.function, blocks, options, self.device, counts=True)["sum"]

    def merge(self, states: np.ndarray, axis: tuple[int, ...], keepdims: bool) -> np.ndarray:
        fields, merged = states.dtype.names or (), {}
        along: dict[str, Any] = {"axis": axis, "keepdims": True}
        skips_nan = bool(self.prefix) or self.name == "summarize"
        with np.errstate(all="ignore"):
            for name, plain, skipping in (("min", np.minimum, np.fmin), ("max", np.maximum, np.fmax)):
                if name in fields:
                    merged[name] = best = (skipping if skips_nan else plain).reduce(states[name], **along)
                if f"arg{name}" in fields:
                    is_best = (states[name] == best) | ((states[name] != states[name]) & (best != best))
                    merged[f"arg{name}"] = np.min(states[f"arg{name}"], where=is_best, initial=2**63 - 1, **along)
            if "sum" in fields:
                merged["sum"] = np.sum(states["sum"], dtype=states.dtype["sum"], **along)
            if "count" in fields:
                counts, means = states["count"], states["mean"]
                merged["count"] = count = counts.sum(**along)
                shares, has_values = counts / count, counts > 0
                mean = np.sum(shares * means, where=has_values, **along)
                correction = np.sum(shares * (means - mean), where=has_values, **along)  # so that a constant is exact
                merged["mean"] = mean = np.where(np.isfinite(correction), mean + correction, mean)
                if "var" in fields:
                    merged["var"] = np.sum(shares * (states["var"] + (means - mean) ** 2), where=has_values, **along)
        return _record({name: merged[name] for name in fields})

    def finish(self, states: np.ndarray, *, record: np.dtype) -> np.ndarray:
        found = {name: states[name] for name in states.dtype.names or ()}
        if self.operation.startswith("nanarg") and (found[self.name[3:]] != found[self.name[3:]]).any():
            raise ValueError("All-NaN slice encountered: it has no position to give.")
        with np.errstate(all="ignore"):
            if "count" in found:
                count = found["count"]
                found["mean"] = np.where(count > 0, found["mean"], np.nan)
            if "var" in found:
                variance = found["var"] * (count / np.maximum(count - self.ddof, 0))
                if self.prefix or self.name == "summarize":
                    variance = np.where(count > max(self.ddof, 0), variance, np.nan)
                found |= {"var": variance, "std": np.sqrt(variance)}
            return _record({name: found[name].astype(record[name]) for name in record.names or ()})


def _record(fields: dict[str, Any]) -> np.ndarray:
    """Several arrays as one, since a Dask block is one array."""
    shape = np.broadcast_shapes(*map(np.shape, fields.values()))
    record = np.empty(shape, [(name, np.asarray(values).dtype) for name, values in fields.items()])
    for name, values in fields.items():
        record[name] = values
    return record


def _unmasked(blocks: Sequence[Any]) -> Sequence[Any]:
    if any(np.ma.is_masked(block) for block in blocks):
        raise TypeError("a Dask array has masked values. Pass dask.array.ma.filled(a, np.nan) to a nan form instead.")
    return [block.data if isinstance(block, np.ma.MaskedArray) else block for block in blocks]


def _of_chunk(reduction: _Reduction, result: np.dtype | None, *blocks: Any, block_info: Any) -> np.ndarray:
    if result is None:
        return reduction.whole(*_unmasked(blocks))
    known = [info for key, info in block_info.items() if key is not None]
    shape = np.broadcast_shapes(*(info["shape"] for info in known))
    corner = [max(info["array-location"][axis][0] for info in known) for axis in range(len(shape))]
    return reduction.state(*_unmasked(blocks), result=result, corner=corner, shape=shape)


def _aligned(arrays: Sequence[Any]) -> tuple[list[Any], tuple[int, ...]]:
    """With the same axes and chunks, none of them empty. Plain numbers stay as they are."""
    lazy = {k: da.asanyarray(a) for k, a in enumerate(arrays) if type(a) not in (bool, int, float)}
    if any(math.isnan(a.size) for a in lazy.values()):
        raise ValueError("a Dask array's chunks are of unknown size. Call its compute_chunk_sizes() first.")
    shape = np.broadcast_shapes(*(a.shape for a in lazy.values()))
    axes, pairs = tuple(range(len(shape))), []
    for a in lazy.values():
        pairs += [a.reshape((1,) * (len(shape) - a.ndim) + a.shape), axes]
    for k, a in zip(list(lazy), da.unify_chunks(*pairs)[1], strict=True):
        chunks = tuple(tuple(filter(None, sizes)) or (0,) for sizes in a.chunks)
        lazy[k] = a if chunks == a.chunks else a.rechunk(chunks)
    return [lazy.get(k, a) for k, a in enumerate(arrays)], shape


def reduce_lazily(
    operation: str, function: Callable[..., Any] | None, arrays: Sequence[Any], options: Options, device: Where
) -> dict[str, Any]:
    (operands, shape), (axis, keepdims, dtype, ddof) = _aligned(arrays), options
    axes = tuple(reduced_axes(axis, shape))
    named = device if device is None or isinstance(device, str) else find(device).name
    reduction = _Reduction(operation, function, axes, named, dtype, ddof)
    lazy = [a for a in operands if isinstance(a, da.Array)]

    # One element shows the result's type, and any mistake in the call, before any chunk is computed.
    least = [np.ones(tuple(min(n, 1) for n in a.shape), a.dtype) if isinstance(a, da.Array) else a for a in operands]
    if function is not None and _Reduction("sum", function, (), "cpu", None, 0).whole(*least).size > 1:
        raise ValueError("with Dask arrays, the function cannot capture an array. Pass it as another argument.")
    trial = _Reduction(operation, function, axes, "cpu", dtype, 0)
    record = _record(trial.local(least, operation, dtype)).dtype
    result = record["mean" if operation == "summarize" else reduction.name]

    chunks = [max((a.chunks[k] for a in lazy if a.shape[k] == n), key=len) for k, n in enumerate(shape)]
    spans = any(len(chunks[k]) > 1 for k in axes)
    state = trial.state(*least, result=result, corner=[0] * len(shape), shape=shape).dtype if spans else record
    meta, token = np.empty((0,) * len(shape), state), uuid.uuid4().hex
    begin = functools.partial(_of_chunk, reduction, result if spans else None)
    thin = tuple((1,) * len(sizes) if k in axes else sizes for k, sizes in enumerate(chunks))
    found = da.map_blocks(begin, *operands, meta=meta, dtype=state, chunks=thin, name=f"manyfit-{operation}-{token}")
    if spans:
        name = f"manyfit-merge-{token}"
        found = da.reduction(
            found, lambda block, **_: block, reduction.merge, axes, keepdims=True, dtype=state, meta=meta, name=name
        )
        finish, meta = functools.partial(reduction.finish, record=record), np.empty(meta.shape, record)
        found = found.map_blocks(finish, meta=meta, dtype=record, name=f"manyfit-finish-{token}")
    found = found if keepdims else found[tuple(0 if k in axes else slice(None) for k in range(len(shape)))]
    return {name: found[name] for name in record.names or ()}
