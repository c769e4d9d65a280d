"""The arguments of `curve_fit` that shapes do not have: the model, x and y."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._arrays import Call
from ..._arrays.view import Shape
from ..._trace import TraceError
from ..kernels.called import Called
from ..maths.losses import LIKELIHOODS
from ..maths.models import Model
from ..maths.orthogonal import forms_of
from ..maths.problem import Curve, Problem
from ..maths.ties import tied_model, with_ties
from .axes import Axes, axes_of
from .binding import bind
from .cautions import about_columns, about_negative_counts, has_negative_counts
from .grids import tables_for
from .intake import Columns, Intake, real_parts, result_type
from .parameters import Posed, Sources, checked_loss, draws_for, gather_options, plain_row, with_floors, with_middle
from .predictors import Binding, TracedModel, pixel_grid
from .probes import Prober
from .signature import FormulaFunction, Signature, describe

_ONLY_POINTWISE = (
    ". With groups, only models of single points compile; for one of the whole curve, give y a row for each fit, "
    "padded with NaN. Here, "
)
_MOST_KEPT = 1024
_mixing: set[object] = set()  # the kinds of call that compiled as whole curves, and are spared the pointwise tries


def axes_of_y(given: Mapping[str, Any], shape: Shape) -> Axes:
    model, axis = given["model"], given["axis"]
    is_image = isinstance(model, Model) and model._dimensions == 2 and given["x"] is None and axis == -1
    return axes_of("y", shape, (-2, -1) if is_image else axis)


def pose_curves(given: Mapping[str, Any]) -> Posed:
    return _pose(given) if given.get("noise_covariance") is None else _with_correlated_noise(given)


def _with_correlated_noise(given: Mapping[str, Any]) -> Posed:
    """The solver gets a whole curve, and the result remembers the model itself."""
    from .knowledge.noise import whitened_data

    if given.get("route") == "compiled":
        raise TraceError("noise_covariance needs all of a fit's points at once.")
    plain = _pose(given)
    assert plain.model is not None
    white = _pose(given, *whitened_data(given, plain.intake.axes))
    if any(np.any(view.unbroadcast().numpy()) for role, view in white.columns[1:] if role == "mask"):
        raise ValueError("with noise_covariance, x cannot have missing points. Mark those as NaN in y instead.")
    model = plain.model._replace(source={**plain.model.source, "is_called": white.host is not None})
    return white._replace(model=model, data_types=plain.data_types)


def _pose(given: Mapping[str, Any], white: np.ndarray | None = None, whitening: np.ndarray | None = None) -> Posed:
    """With a `whitening` matrix, the model times that is fitted to `white`."""
    model, x, y, sigma = given["model"], given["x"], given["y"], given["sigma"]
    loss, fixed, bounds = given["loss"], given["fixed"], given["bounds"]
    call, f_scale = Call(y, given["device"]), checked_loss(loss, given["f_scale"])
    data, is_ready_made = call.take(y if white is None else white, "y"), isinstance(model, Model)
    intake = Intake.of(call, axes_of_y(given, data.view.shape), given["groups"], data.view.dtype.kind == "c")
    if loss in LIKELIHOODS:
        _check_likelihood(loss, intake.is_complex, sigma)
    parts = real_parts(data) if intake.is_complex else [data]
    columns = [column for part in parts for column in intake.arrange(part, "y", "y")]
    grid = intake.axes.points if is_ready_made and model._dimensions and x is None else None
    if grid is not None and (len(grid) != model._dimensions or intake.grouping is not None):
        raise ValueError(
            f"x is None, which numbers the points along {model._dimensions} of y's axes. Pass x, or such an axis=."
        )

    p0 = plain_row(given["p0"], intake.index)
    signature = given.get("signature") or describe(model._function if is_ready_made else model, x, p0)
    (names, defaults, function), x = signature, x if grid is None else pixel_grid(grid)
    known, solved = None, signature  # the latter is for a model that has no binding
    if any(given.get(name) is not None for name in ("tied", "shared", "prior")):
        from .knowledge.parameters import Knowledge

        known = Knowledge.of(given, names)
    if whitening is None:
        binding, x_columns, x_types, refusal = _bound(intake, signature, x, {**given, "p0": p0})
    else:
        from .knowledge.noise import whitened_signature

        solved, binding, x_columns, x_types = whitened_signature(solved, whitening), None, [], []
        refusal = None if given.get("route") == "host" else TraceError("its noise is correlated.")
    sigma_columns, sigma_types = intake.sigma(sigma, loss)
    columns += x_columns + sigma_columns

    sources = Sources(intake, binding.padded_numbers if binding else ())
    has_guess = is_ready_made and model._guess_under(loss) is not None
    tied = [] if known is None else [j for j, _ in known.ties]
    options = gather_options(sources, names, p0, "prepared" if has_guess else defaults, fixed, bounds, loss, tied)
    if known is not None:
        options = known.added_to(options, sources, p0, given)
    along, host, reading = intake.axes.of_points if intake.grouping is None else (1,), None, None
    traced: TracedModel
    whole = None
    if binding is None:
        from .host import model as called

        if options.ties:
            solved = solved._replace(function=functools.partial(tied_model, solved.function, options.ties))
        host, reading, host_columns, traced = called.posed(solved, x, sources, options, given, along, grid)
        traced = traced._replace(function=function)
        x_types = called.types_of(x)
        if intake.grouping is None and refusal is not None and not refusal.is_final:
            types = [data.view.dtype, *([] if grid else x_types), *sigma_types]
            whole, refusal = _whole_curve(solved, x, reading, host, sources, options, {**given, "p0": p0}, types)
            if whitening is None:  # which mixes the points of any model, and so says nothing about this one
                was_spared = (kind := _kind(intake, signature, x, given)) in _mixing
                _note_mixing(kind, whole is not None)
                if was_spared and whole is None:  # on this x, a pointwise try may work
                    return _pose(given)
        if whole is not None:
            source = {**traced.source, "x": "curve"}
            host, host_columns, traced = None, host_columns[1:], traced._replace(binding=whole, source=source)
        columns = columns + host_columns
    slowness = f"the model is called on the host, at the speed of a loop over SciPy: {refusal}" if refusal else None
    if slowness and intake.grouping is not None and not (refusal and refusal.is_final):
        slowness = slowness.replace(": ", _ONLY_POINTWISE, 1)
    if has_guess and any(source.kind == "prepared" for source in options.start):
        from .guess import with_guess

        options, columns, slow_guess = with_guess(sources, options, columns, binding, x, reading, given)
        slowness = slowness or slow_guess
    if is_ready_made:
        options = options._replace(widths=model._widths, peaks=model._peaks)
        options = options if known is None else known.labelled(options)
        options = with_floors(sources, options, [j for j in _floored(model, loss) if j not in options.shared])
    draws = draws_for(given["starts"], given["seed"], len(names))
    draws = with_middle(sources, options, dict(zip(names, defaults, strict=True)), p0, draws)

    problems: tuple[Problem, Problem]
    if whole is not None:
        problems = whole.problems
    elif binding is None:
        problems = (problem := Called(len(names), 1 + intake.is_complex)), problem
    else:
        bound = binding._replace(expression=with_ties(binding.expression, options.ties)) if options.ties else binding
        tables, table_columns = tables_for(sources, bound, x_columns, len(names))
        columns += table_columns
        curve, own_meaning = Curve(bound.expression, len(names), tables=tables), [j for j, *_ in options.priors]
        problems = forms_of(curve, options.fixed, sources.bounded(options).union(own_meaning))
        problems = (curve, curve) if options.shared else problems
        source = {"x": binding.form, **_saved_form(model, function)}
        kept = None if binding.form == "real" else binding
        if kept is None:
            from .host.real_x import most_axes, on_host

            source["x_axes"] = most_axes(on_host(x))
        may_trace_anew = kept is None or binding.is_users
        traced = TracedModel(kept, function if may_trace_anew else None, along, intake.is_complex, grid, source)

    cautions = about_columns(intake, given["axis"]) if len(intake.axes.of_points) == 1 else ()
    if loss == "poisson" and has_negative_counts(y, sigma):
        cautions += about_negative_counts(intake, data, given["where"])
    types = [data.view.dtype, *([] if grid else x_types), *sigma_types]
    free = len(names) - len(options.fixed) - len(options.shared)
    traced = traced._replace(source={**traced.source, "loss": loss, "free": free, **({"tied": tied} if tied else {})})
    how = traced, cautions, host, slowness, whole and whole.program
    return Posed(intake, names, problems, columns, types, sources, options, draws, f_scale, *how)


def _check_likelihood(loss: str, is_complex: bool, sigma: Any) -> None:
    if is_complex:
        raise ValueError(f'y is complex, but loss="{loss}" is for {"counts" if loss == "poisson" else "magnitudes"}.')
    if loss == "rician" and sigma is None:
        raise ValueError('loss="rician" needs the noise of each channel. Pass sigma, as measured in the background.')


def _bound(
    intake: Intake, model: Signature, x: Any, given: Mapping[str, Any]
) -> tuple[Binding | None, Columns, list[np.dtype], TraceError | None]:
    """What `bind` returns or, if the user's function must be called on the host, no binding and the reason.

    A caller that has settled the `route` gives "compiled" or "host".
    """
    if given.get("route") == "host":
        return None, [], [], None
    if given.get("route") is None and intake.grouping is None and _mixing and _kind(intake, model, x, given) in _mixing:
        return None, [], [], TraceError("it mixed its points at an earlier call.")
    try:
        return *bind(intake, model, x, given), None
    except TraceError as refusal:
        is_ours = isinstance(given["model"], str) or (isinstance(given["model"], Model) and given["model"]._recipe)
        if is_ours or given.get("route") == "compiled":
            raise
        return None, [], [], refusal


def _whole_curve(
    model: Signature,
    x: Any,
    reading: Any,
    host: Any,
    sources: Sources,
    options: Any,
    given: Mapping[str, Any],
    types: Any,
) -> tuple[Any, TraceError | None]:
    """The compiled model, or why it must be called."""
    from .host.real_x import on_host
    from .whole.posing import compiled
    from .whole.tracing import Inputs

    axes, key = sources.intake.axes, _kind(sources.intake, model, x, given)
    inputs, rounding = (
        Inputs.of(on_host(x), reading, axes.batch, axes.of_points),
        np.finfo(result_type(types, given["dtype"])).eps,
    )
    try:
        return compiled(model, inputs, host, sources, options, given, key, float(rounding)), None
    except TraceError as refusal:
        return None, refusal


def _note_mixing(kind: object, is_mixing: bool) -> None:
    if len(_mixing) >= _MOST_KEPT:
        _mixing.clear()
    (_mixing.add if is_mixing else _mixing.discard)(kind)


def _kind(intake: Intake, model: Signature, x: Any, given: Mapping[str, Any]) -> object:
    shapes = [getattr(part, "ndim", None) for part in x] if type(x) is tuple else getattr(x, "ndim", None)
    return Prober(model, x, given).fingerprint, intake.axes.points, intake.is_complex, type(x), str(shapes)


def _floored(model: Model, loss: str) -> tuple[int, ...]:
    """What has its natural limit at zero: a Voigt's widths, and a level background of counts."""
    is_level = all(part._offset != "c0" or len(part.names) == 1 for part in model._parts)
    has_background = loss == "poisson" and model._offset is not None and is_level
    return (*model._may_vanish, model.names.index(str(model._offset))) if has_background else model._may_vanish


def _saved_form(model: Any, function: Any) -> dict[str, Any]:
    if isinstance(function, FormulaFunction):
        return {"formula": function.text, "predictors": function.columns}
    return {"model": model._recipe} if isinstance(model, Model) and model._recipe else {}
