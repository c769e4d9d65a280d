"""Fitted curves at new data: the trace that holds for that x, and how the arrays line up."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._arrays import Input, View
from ..._arrays.intake import filled, take
from ..._arrays.kinds import kind_of
from ..._arrays.view import Shape
from ..._backends import Device, cpu_device
from ..._lang import F32, F64
from ..._planning import overridable
from ..._trace import TraceError
from ..._trace.driver import LAST_RESORT, first_that_works, ways
from ..._trace.vectors import Rows
from ..arguments import predictors
from ..arguments.predictors import Binding, Predictor, Read, Reader, TracedModel, reads_a_label, traced_again
from ..arguments.probes import compare_model, cut_down, made_up_x, places_in

# On the host. For a Gaussian spot, NumPy takes 20 to 60 ns a point and the kernel 2 to 6, after a compile of 0.06 s.
least_points_for_kernel: Callable[[], int] = overridable(lambda: 2**21)


class Curves:
    """The arguments of `predict`, `residuals` or `r_squared`, checked but not read.

    Attributes:
        batch, points: The shapes of the fits and of one fit's points. With groups, the batch is `()`.
        x, arrays: What the model reads and, by number, what it captured. They broadcast to `batch + points`.
        shape, axes: The shape of the fitted values, and which of its axes hold the points.
        y: None, or as many values as were fitted. `is_like_y` says whether it has that `shape`.
        on_devices: The user's arrays that lie on a device.
    """

    def __init__(self, model: TracedModel, params: Any, x: Any, y: Any, has_groups: bool) -> None:
        self.model, self.given, self.has_groups, self._kind = model, params, has_groups, kind_of(params)
        self.on_devices: list[Any] = []
        self._device: Device | None = None
        self.params, self.y = self._take(params, "params"), None if y is None else self._take(y, "y")
        self.batch = () if has_groups else self.params.view.shape[:-1]
        self._bind(predictors.pixel_grid(model.grid) if x is None and model.grid else x)
        self._check_broadcast()
        self._lay_out()

    def _take(self, array: Any, name: str) -> Input:
        taken = take(array, name, self._kind)
        if taken.view.queue is not None:
            self.on_devices.append(array)
            self._device = self._device or taken.view.queue.device
        return taken

    def _bind(self, x: Any) -> None:
        model, params, batch = self.model, self.params.view, self.params.view.shape[:-1]
        kept = model.binding if model.binding and _suits(model, model.binding, x, batch, params.shape[-1]) else None
        try:
            self.binding = binding = kept or _traced_anew(model, x, params)
        except ValueError as error:
            raise _misfit(batch) if model.binding else error from None
        parts = [self._take(x if key is None else x[key], "x") for key, _ in binding.reads]
        if parts:
            shape = np.broadcast_shapes(*(part.view.shape for part in parts))
            if not shape and binding.arrays:  # x is a number, and the points are those of what the model captured
                shape = np.broadcast_shapes(*map(np.shape, binding.arrays))[-len(model.axes) :]
        else:
            shape = np.broadcast_shapes(np.shape(x), *map(np.shape, binding.arrays)) if kept else binding.grid
        ndim, axes = len(self.batch) + len(shape), tuple[int, ...]()
        if self.batch and parts and len(shape) > len(model.axes) and not binding.flattens:  # x differs between fits
            ndim, axes = len(batch) + len(model.axes), model.axes
            if len(shape) > ndim:
                raise ValueError(f"x has shape {shape}, with more axes than the data that were fitted.")
        self.x = [Input(_spread(view, ndim, axes), mask and _spread(mask, ndim, axes)) for view, mask in parts]
        self.points = np.broadcast_shapes(*(part.view.shape[len(batch) :] for part in self.x)) if axes else shape
        used = (step[1] for step in binding.expression if step[0] == "array")
        self.arrays = {k: take(binding.arrays[k], "an array that the model uses") for k in used}

    def _check_broadcast(self) -> None:
        first = self.params.view.shape[-1]
        used = [part for k, part in enumerate(self.x, first) if ("input", k) in self.binding.expression]
        try:
            for part in (*used, *self.arrays.values()):
                part.view.broadcast(self.batch + self.points)
        except ValueError:
            raise _misfit(self.params.view.shape[:-1]) from None

    def _lay_out(self) -> None:
        batch, fitted_axes = self.batch, self.model.axes
        lengths = (math.prod(self.points),) if self.binding.flattens and not self.has_groups else self.points
        is_as_fitted = batch and len(lengths) == len(fitted_axes)
        self.axes = fitted_axes if is_as_fitted else tuple(range(len(batch), len(batch) + len(lengths)))
        order = _order(len(batch) + len(lengths), self.axes)
        self.shape = tuple(n for _, n in sorted(zip(order, batch + lengths, strict=True)))
        self.is_like_y = True
        if self.y is not None:
            shape = self.y.view.shape
            if math.prod(shape) != math.prod(self.shape):
                raise ValueError(f"y has shape {shape}, but the fits at this x have shape {self.shape}.")
            axes = fitted_axes if batch else tuple(range(len(shape)))
            others = tuple(n for axis, n in enumerate(shape) if axis not in axes)
            self.is_like_y = others == batch and len(shape) == len(batch) + len(axes)
            if self.is_like_y:  # though it may be a grid where x is flat, or the reverse
                self.shape, self.axes = shape, axes

    def device_for_kernel(self) -> Device | None:
        """None if NumPy is to compute."""
        size, inputs = math.prod(self.shape), [*self.x, *self.arrays.values(), *([self.y] if self.y else [])]
        is_complex = self.model.is_complex or any(each.view.dtype.kind == "c" for each in inputs)
        if is_complex or self.has_groups or not (size and self.is_like_y and self.params.view.dtype in (F32, F64)):
            return None
        if self._device is not None:
            return self._device if self._device._target.has_float64 else None
        return cpu_device() if size >= least_points_for_kernel() else None


def _misfit(batch: Shape) -> ValueError:
    return ValueError(f"x suits neither the batch {batch} nor the arrays that the model uses. Shape it as in the fit.")


def _order(ndim: int, last: Shape) -> Shape:
    return (*(axis for axis in range(ndim) if axis not in last), *last)


def moved_last(view: View, axes: Shape) -> View:
    return view.transpose(_order(len(view.shape), axes))


def _spread(view: View, ndim: int, axes: Shape) -> View:
    """With `ndim` axes, of which these come last. If there is one such, a 1-D array lies along it."""
    extra = ndim - len(view.shape)
    padded = view.restride((1,) * extra + view.shape, (0,) * extra + view.strides)
    return padded if not axes or len(view.shape) == len(axes) == 1 else moved_last(padded, axes)


def _suits(model: TracedModel, binding: Binding, x: Any, batch: Shape, count: int) -> bool:
    """Whether the fit's trace holds for this x. If it does not, the function must be as it was."""
    if not binding.is_users or not binding.reads:
        return True
    shapes = [np.shape(x if key is None else x[key]) for key, _ in binding.reads]
    shape = _points_of(model, np.broadcast_shapes(*shapes), batch)
    has_labels = reads_a_label(binding, x)
    if shape in (binding.shapes[0], binding.grid) and not has_labels:
        return True
    old, new = (model.function and traced_again(binding, model.function, x, count, each) for each in (None, shape))
    if binding.is_pointwise and not has_labels and not (old and new and not old.has_steps_of(new)):
        return True
    if old and np.array_equal(old.numbers, binding.numbers, equal_nan=True):
        return False
    raise ValueError(
        f"the model depends on the shape or the labels of x, and x has shape {shape} where the fit's had "
        f"{binding.shapes[0]}. The function has changed since, or was left behind by pickle: call it with params."
    )


def _traced_anew(model: TracedModel, x: Any, params: View) -> Binding:
    """In the first way that agrees with the function at some of the fitted parameters."""
    function, form, count = model.function, model.source["x"], params.shape[-1]
    if function is None:
        raise ValueError("the file holds no code. Pass your model again: manyfit.load(path, function=model).")
    x = Rows(x) if form == "stack" else x
    parts = predictors.unpacked(x, getattr(function, "predictors", None))
    shapes = {key: _points_of(model, np.shape(part), params.shape[:-1]) for key, part in parts.items()}

    def attempt(make: Callable[[Any], Any] | None, substitute: int) -> Binding:
        binding = _trace(model, make(x) if make else x, {} if make else shapes, count, substitute)
        if reads_a_label(binding, x):
            raise TraceError("it indexes x by label. Pass x.to_numpy().")
        is_ours = "formula" in model.source or "model" in model.source
        if not is_ours and (short := cut_down(binding, function, x, count)) is not None:
            others = made_up_x(short.predictor_shapes)[: 1 if make else None]
            probes = [(row, values) for row in _some_rows(params) for values in others]
            compare_model(short, function, x, (), probes)
        elif substitute == LAST_RESORT:
            raise TraceError("it catches our errors, and cannot be compared with its trace.")
        return binding

    makers: list[Any] = [] if form == "real" else [None]
    if form == "real" or all(shapes[key] == np.shape(part) for key, part in parts.items()):
        makers += predictors.real_forms(x)
    errors: list[Exception] = []
    for order, make in itertools.product((ways(function), (LAST_RESORT,)), makers):
        if binding := first_that_works(functools.partial(attempt, make), order, errors):
            return binding
    raise errors[1]


def _some_rows(params: View) -> list[np.ndarray]:
    batch = params.shape[:-1]
    places = (np.unravel_index(fit, batch) for fit in places_in(math.prod(batch), 8))
    return [filled(Input(params[tuple(map(int, place))])).astype(float) for place in places]


def _trace(model: TracedModel, x: Any, shapes: dict[Any, Shape], count: int, substitute: int) -> Binding:
    """With stand-ins of these shapes for x's predictors or, if there are none, with x itself."""
    assert model.function is not None

    def make_x(read: Reader) -> Any:
        leaves = {key: Predictor(read(Read(key), shape), key, read) for key, shape in shapes.items()}
        return predictors.packed(x, leaves) if shapes else x

    points = max(map(math.prod, shapes.values()), default=np.size(x) if isinstance(x, np.ndarray) else 0)
    with np.errstate(all="ignore"):
        found = predictors.trace_model(model.function, count, make_x, (points,), substitute, model.is_complex)
    *seen, shape = found.shapes
    grid = max(found.reshaped, key=len, default=shape)
    return found._replace(
        arrays=[array.reshape(grid) if array.shape == shape else array for array in found.arrays],
        flattens=grid != shape,
        form="traced" if shapes else "real",
        shapes=(*seen, grid),
        grid=grid if grid != shape else np.broadcast_shapes(*seen, grid),
        is_users=True,
        is_pointwise=False,
    )


def _points_of(model: TracedModel, shape: Shape, batch: Shape) -> Shape:
    """One fit's share of an x of this shape: all of it, unless it has the batch's axes too."""
    if not batch or len(shape) <= max(len(model.axes), *model.axes) or (model.binding and model.binding.flattens):
        return shape
    others = tuple(n for axis, n in enumerate(shape) if axis not in model.axes)
    is_per_fit = all(n in (1, m) for n, m in zip(others[::-1], batch[::-1], strict=False))
    return tuple(shape[axis] for axis in model.axes) if is_per_fit else shape
