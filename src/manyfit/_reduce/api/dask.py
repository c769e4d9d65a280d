"""Reductions of Dask arrays. A chunk is one local call; where slices span chunks, their states merge in a tree."""

import functools
import math
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask.array as da
import numpy as np

from ..._backends import find
from ..._backends.threads import as_one_task
from ..arguments.keywords import Keywords, fitted_shape, groups_of
from ..arguments.prepare import ORDERED, Options, Quantiles, reduced_axes
from .local import Tells, Where, of_array, of_function, refuse_empty

_NOWHERE = 2**63 - 1  # the position of no value


@dataclass(frozen=True)
class _Reduction:
    """Its blocks are the arrays', and then those of the `keywords`. Labels and quantiles make last axes."""

    operation: str
    function: Callable[..., Any] | None
    axes: tuple[int, ...]
    device: str | None
    dtype: Any
    ddof: float
    keywords: tuple[str, ...] = ()  # of where, weights and groups; the last holds the labels' numbers
    q: Quantiles | None = None
    labels: int = 0

    @property
    def name(self) -> str:
        return self.operation.removeprefix("nan")

    @property
    def prefix(self) -> str:
        return "nan" if self.operation.startswith("nan") else ""

    def local(
        self,
        blocks: Sequence[Any],
        operation: str,
        dtype: Any = None,
        ddof: float = 0,
        *,
        tells: Tells = "nothing",
        counts: bool = False,
    ) -> dict[str, Any]:
        options, split = (self.axes, True, dtype, ddof), len(blocks) - len(self.keywords)
        given = dict(zip(self.keywords, blocks[split:], strict=True))
        with as_one_task():
            if "groups" in given:
                given["groups"] = groups_of(given["groups"].ravel(), given["groups"].size)
            keywords = Keywords(**given, q=self.q)
            if self.function is not None:
                return of_function(
                    operation, self.function, blocks[:split], options, self.device, keywords, tells, counts
                )
            found = of_array(operation, blocks[0], options, self.device, keywords, tells)
        if self.q is not None:
            found = {name: np.moveaxis(each, 0, -1) for name, each in found.items()}
        if keywords.groups is not None:
            found = {name: self._of_all_labels(name, each, keywords.groups.labels) for name, each in found.items()}
        return found

    def _of_all_labels(self, name: str, values: np.ndarray, present: Any) -> np.ndarray:
        moved = values[..., None].swapaxes(self.axes[0], -1)
        whole = np.full((*moved.shape[:-1], self.labels), self._neutral(name, values.dtype), values.dtype)
        whole[..., np.asarray(present, int)] = moved
        return whole

    def _neutral(self, name: str, dtype: np.dtype) -> Any:
        """The field of a state without values."""
        if name not in ("min", "max"):
            return _NOWHERE if name.startswith("arg") else 0
        if dtype.kind == "f":
            return np.nan if self.prefix or self.name == "summarize" else np.inf if name == "min" else -np.inf
        return name == "min" if dtype.kind == "b" else np.iinfo(dtype).max if name == "min" else np.iinfo(dtype).min

    def whole(self, *blocks: Any) -> np.ndarray:
        """Of a chunk that holds whole slices."""
        return _record(self.local(blocks, self.operation, self.dtype, self.ddof, tells="errors"))

    def state(self, *blocks: Any, result: np.dtype, corner: Sequence[int], shape: Sequence[int]) -> np.ndarray:
        """Of a chunk that begins at `corner` of the whole `shape`. Floats are kept wide from here on."""
        name, prefix = self.name, self.prefix
        extent = [np.broadcast_shapes(*map(np.shape, blocks))[axis] for axis in self.axes]
        if name == "sum" or (name == "mean" and "weights" in self.keywords):
            dtype = np.promote_types(result, np.float32) if result.kind == "f" else self.dtype
            total = self.local(blocks, prefix + "sum", dtype)["sum"]
            state = {"sum": total.astype(np.promote_types(result, float) if result.kind in "fc" else result)}
            return _record(state if name == "sum" else state | {"count": self._count(blocks)})
        if name in ("min", "max"):
            return self._with_count(blocks, self.local(blocks, self.operation, self.dtype))
        if name.startswith("arg"):
            places = np.unravel_index(self.local(blocks, self.operation, self.dtype)[name], extent)
            moved = [place + corner[axis] for place, axis in zip(places, self.axes, strict=True)]
            index = np.ravel_multi_index(moved, [shape[axis] for axis in self.axes])
            return self._with_count(blocks, {name: index} | self.local(blocks, prefix + name[3:], self.dtype))
        if name == "summarize":
            state, prefix = self.local(blocks, name), "nan"
        else:
            state = {"count": self._count(blocks) if prefix or self.keywords else math.prod(extent)}
        wide = np.promote_types(result, float)
        for moment in ("mean",) if name == "mean" else ("mean", "var"):
            if np.asarray(state.get(moment)).dtype != wide:
                state |= self.local(blocks, prefix + moment, wide)
        return _record(state)

    def _count(self, blocks: Sequence[Any]) -> np.ndarray:
        """Of the values that take part, or the sum of their weights."""
        split, dtype = len(blocks) - len(self.keywords), np.dtype(float) if "weights" in self.keywords else None
        if self.function is not None and self.prefix:
            return self.local(blocks, "nansum", dtype, counts=True)["sum"]
        shape = np.broadcast_shapes(*map(np.shape, blocks))
        counted = blocks[0] == blocks[0] if self.prefix else np.broadcast_to(True, shape)
        return replace(self, function=None).local([counted, *blocks[split:]], self.prefix + "sum", dtype)["sum"]

    def _with_count(self, blocks: Sequence[Any], extremes: dict[str, Any]) -> np.ndarray:
        """`where` may leave a chunk without values, and the other chunks not."""
        if "where" not in self.keywords:
            return _record(extremes)
        count = self._count(blocks)
        for name, values in extremes.items():
            extremes[name] = np.where(count > 0, values, np.array(self._neutral(name, values.dtype), values.dtype))
        return _record(extremes | {"count": count})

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
                    merged[f"arg{name}"] = np.min(states[f"arg{name}"], where=is_best, initial=_NOWHERE, **along)
            if "sum" in fields:
                merged["sum"] = np.sum(states["sum"], dtype=states.dtype["sum"], **along)
            if "count" in fields:
                merged["count"] = states["count"].sum(**along)
            if "mean" in fields:
                counts, means = states["count"], states["mean"]
                shares, has_values = counts / merged["count"], counts != 0
                mean = np.sum(shares * means, where=has_values, **along)
                correction = np.sum(shares * (means - mean), where=has_values, **along)  # so that a constant is exact
                merged["mean"] = mean = np.where(np.isfinite(correction), mean + correction, mean)
                if "var" in fields:
                    merged["var"] = np.sum(shares * (states["var"] + (means - mean) ** 2), where=has_values, **along)
        return _record({name: merged[name] for name in fields})

    def finish(self, states: np.ndarray, *, record: np.dtype) -> np.ndarray:
        found = {name: states[name] for name in states.dtype.names or ()}
        count: Any = found.get("count")
        for name in {"min", "max"} & set(found):
            if "where" in self.keywords:
                refuse_empty(self.name, found[name].dtype, True, count == 0)
                found[name] = np.where(count == 0, np.nan, found[name]) if (count == 0).any() else found[name]
            elif self.operation.startswith("nanarg"):
                refuse_empty(self.name, found[name].dtype, False, found[name] != found[name])
        with np.errstate(all="ignore"):
            if "mean" in (record.names or ()):
                found["mean"] = np.where(count != 0, found["mean"] if "mean" in found else found["sum"] / count, np.nan)
            if "var" in found:
                variance = found["var"] * (count / np.maximum(count - self.ddof, 0))
                if self.prefix or self.name == "summarize" or {"where", "weights"} & set(self.keywords):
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


def _keyword_arrays(keywords: Keywords, shape: tuple[int, ...], axes: tuple[int, ...]) -> dict[str, Any]:
    """With all of the array's axes."""
    given = {"where": keywords.where, "weights": keywords.weights, "groups": keywords.groups and keywords.groups.codes}
    for name, array in given.items():
        if array is not None and type(array) not in (bool, int, float):
            array = da.asanyarray(array if isinstance(array, da.Array) else np.asanyarray(array))
            given[name] = array.reshape(fitted_shape("weights" if name == "groups" else name, array.shape, shape, axes))
    return {name: array for name, array in given.items() if array is not None}


def _in_whole_slices(operands: Sequence[Any], axes: tuple[int, ...]) -> list[Any]:
    """Quantiles have no states to merge."""
    lazy = [a for a in operands if isinstance(a, da.Array)]
    if all(len(a.chunks[k]) == 1 for a in lazy for k in axes):
        return list(operands)
    chunks = lazy[0].rechunk({k: -1 if k in axes else "auto" for k in range(lazy[0].ndim)}).chunks
    return [
        a.rechunk(tuple(each if n > 1 else -1 for each, n in zip(chunks, a.shape, strict=True)))
        if isinstance(a, da.Array)
        else a
        for a in operands
    ]


def reduce_lazily(
    operation: str,
    function: Callable[..., Any] | None,
    arrays: Sequence[Any],
    options: Options,
    device: Where,
    keywords: Keywords,
) -> dict[str, Any]:
    (operands, shape), (axis, keepdims, dtype, ddof) = _aligned(arrays), options
    axes, (*_, q, groups) = tuple(reduced_axes(axis, shape)), keywords
    if further := _keyword_arrays(keywords, shape, axes):
        operands = _aligned([*operands, *further.values()])[0]
    operands = _in_whole_slices(operands, axes) if operation in ORDERED else operands
    named = device if device is None or isinstance(device, str) else find(device).name
    flat, labels = q and q._replace(shape=(len(q.values),)), len(groups.labels) if groups else 0
    reduction = _Reduction(operation, function, axes, named, dtype, ddof, tuple(further), flat, labels)
    lazy = [a for a in operands if isinstance(a, da.Array)]

    # One element shows the result's type, and any mistake in the call, before any chunk is computed.
    least = [np.ones(tuple(min(n, 1) for n in a.shape), a.dtype) if isinstance(a, da.Array) else a for a in operands]
    if function is not None and _Reduction("sum", function, (), "cpu", None, 0).whole(*least[: len(arrays)]).size > 1:
        raise ValueError("with Dask arrays, the function cannot capture an array. Pass it as another argument.")
    trial = replace(reduction, device="cpu", ddof=0, labels=2)
    record = _record(trial.local(least, operation, dtype)).dtype
    result = record["mean" if operation == "summarize" else reduction.name]

    chunks = [max((a.chunks[k] for a in lazy if a.shape[k] == n), key=len) for k, n in enumerate(shape)]
    spans = any(len(chunks[k]) > 1 for k in axes)
    state = trial.state(*least, result=result, corner=[0] * len(shape), shape=shape).dtype if spans else record
    last = [(len(q.values),)] if q else []
    last += [(labels,)] * bool(groups)
    meta, token = np.empty((0,) * (len(shape) + len(last)), state), uuid.uuid4().hex
    begin = functools.partial(_of_chunk, reduction, result if spans else None)
    thin = tuple((1,) * len(sizes) if k in axes else sizes for k, sizes in enumerate(chunks))
    layout = {"chunks": (*thin, *last), "new_axis": list(range(len(shape), meta.ndim)) or None}
    found = da.map_blocks(begin, *operands, meta=meta, dtype=state, name=f"manyfit-{operation}-{token}", **layout)
    if spans:
        name = f"manyfit-merge-{token}"
        found = da.reduction(
            found, lambda block, **_: block, reduction.merge, axes, keepdims=True, dtype=state, meta=meta, name=name
        )
        finish, meta = functools.partial(reduction.finish, record=record), np.empty(meta.shape, record)
        found = found.map_blocks(finish, meta=meta, dtype=record, name=f"manyfit-finish-{token}")
    found = found if keepdims else found[tuple(0 if k in axes else slice(None) for k in range(len(shape)))]
    if groups:
        found = found.swapaxes(axes[0], -1)[..., 0]
    if q:
        found = da.moveaxis(found, -1, 0).reshape((*q.shape, *found.shape[:-1]))
    return {name: found[name] for name in record.names or ()}
