"""Curve fits along named dimensions of an xarray DataArray."""

import typing as _typing
from collections import abc as _abc

import numpy as _np

from . import _fit
from ._fit.maths.models import model as _ready_made
from ._status import Status as _Status
from ._trace import formula as _formula

try:
    import xarray as _xr
except ImportError:
    raise ImportError(
        'manyfit.xarray needs xarray. Install manyfit with its "xarray" extra: pip install ".[xarray]".'
    ) from None

__all__ = ["curve_fit", "posterior"]

_Any = _typing.Any
_EXTRAS = ("aic", "bic", "prior_chi2")


class _Frame:
    """Turns DataArrays into plain arrays that broadcast to the data, with the fits' dimensions last."""

    def __init__(self, data: _Any, dims: tuple[_abc.Hashable, ...]) -> None:
        self.data, self.dims = data, dims
        self.batch = tuple(name for name in data.dims if name not in dims)

    def _plain(self, array: _Any, name: str, dims: tuple[_abc.Hashable, ...]) -> _Any:
        if others := [each for each in array.dims if each not in dims]:
            raise ValueError(f"{name} has the dimension {others[0]!r}; it may have only {dims}.")
        try:
            _xr.align(self.data, array, join="exact", copy=False)
        except ValueError:
            raise ValueError(
                f"{name} and data differ in their coordinates or sizes. Pass {name}.reindex_like(data)."
            ) from None
        has_calendar = array.dtype == object and hasattr(next(iter(array.values.flat), 0), "calendar")
        if array.dtype.kind in "mM" or has_calendar:
            start = " - t[0]" if array.dtype.kind != "m" else ""
            raise TypeError(
                f"{name} holds times, and the parameters depend on their unit. With t = data[{array.name!r}], pass "
                f"numbers such as x=(t{start}) / np.timedelta64(1, 'D')."
            )
        ordered = array.transpose(*(each for each in dims if each in array.dims))
        return ordered.data.reshape([array.sizes.get(each, 1) for each in dims])

    def per_point(self, value: _Any, name: str) -> _Any:
        if isinstance(value, str):
            if value not in (*self.data.coords, *self.data.dims):
                raise ValueError(f"{name} is {value!r}, but the coordinates are {tuple(self.data.coords)}.")
            value = self.data[value]
        if not isinstance(value, _xr.DataArray):
            if _np.ndim(value) > (len(self.dims) == 1):
                raise TypeError(f"{name} has axes without names. Pass a DataArray.")
            return value
        if set(value.dims) <= set(self.dims):
            shared = _np.asarray(self._plain(value, name, self.dims))
            return _np.broadcast_to(shared, [self.data.sizes[each] for each in self.dims])
        return self._plain(value, name, self.batch + self.dims)

    def per_fit(self, value: _Any, name: str) -> _Any:
        if isinstance(value, _xr.DataArray):
            return self._plain(value, name, self.batch)
        if _np.ndim(value):
            raise TypeError(f"{name} has axes without names. Pass a number, or a DataArray.")
        return value

    def by_name(self, values: _Any, name: str, *, pairs: bool = False) -> _Any:
        if isinstance(values, _abc.Mapping):
            if not pairs:
                return {key: self.per_fit(value, f"{name}[{key!r}]") for key, value in values.items()}
            return {key: tuple(self.per_fit(end, f"{name}[{key!r}]") for end in pair) for key, pair in values.items()}
        rows = values if pairs and isinstance(values, tuple | list) else [values]
        for row in rows:
            entries = row if isinstance(row, tuple | list) else [row]
            if any(isinstance(each, _xr.DataArray) and each.ndim for each in entries) or _np.ndim(row) > 1:
                raise TypeError(f"{name} differs from fit to fit, so give it as a mapping from names to DataArrays.")
        return values

    def matrix(self, array: _Any, name: str) -> _Any:
        """Of pairs of points. Each of its dimensions that has labels must have those of the points."""
        labels = self.data.indexes.get(self.dims[0])
        if labels is not None and not all(labels.equals(each) for each in array.indexes.values()):
            raise ValueError(
                f"{name} and data differ in their coordinates. Label both its dimensions as {self.dims[0]!r} is."
            )
        return array.values

    def dataset(self, variables: list[tuple[str, _Any]]) -> _Any:
        coords, names = (
            self.data.coords.to_dataset().drop_dims(self.dims, errors="ignore").coords,
            [n for n, _ in variables],
        )
        names += ["draw"] * any(values.ndim > len(self.batch) for _, values in variables)
        if clashes := [name for name in names if name in (*coords, *self.batch)]:
            raise ValueError(f"{clashes[0]!r} names both a result and a coordinate of data. Rename one of them.")
        if clashes := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"{clashes[0]!r} names two results. Rename the parameter or the derived quantity.")
        result = _xr.Dataset(
            {name: ((*self.batch, "draw")[: values.ndim], values) for name, values in variables}, coords
        )
        result["status"].attrs.update(
            flag_values=_np.array(list(_Status), _np.int8),
            flag_meanings=" ".join(each.name.lower() for each in _Status),
        )
        return result

    def predictors(self, x: _Any, model: _Any) -> _Any:
        if x is None and isinstance(model, str):
            # A coordinate of the batch is no predictor: on an (x, y, time) cube, "a*x + y" is a line in time.
            along = [name for name, each in self.data.coords.items() if set(each.dims) & set(self.dims)]
            known = {"x": self.dims[0]} if len(self.dims) == 1 else {}
            known |= {_formula.normal_name(str(name)): name for name in (*along, *self.dims)}
            x = {name: self.data[known[name]] for name in _formula.parse(model).names if name in known} or known
        elif x is None and isinstance(model, _ready_made.Model) and set(self.dims) == {"x", "y"}:
            x = self.data["x"], self.data["y"]  # so that x0 is along x, in whichever order they were named
        elif x is None:
            x = tuple(self.data[name] for name in self.dims) if len(self.dims) > 1 else self.data[self.dims[0]]
        if isinstance(x, _abc.Mapping):
            return {key: self.per_point(value, f"x[{key!r}]") for key, value in x.items()}
        if isinstance(x, tuple | list) and any(isinstance(each, str) or _np.ndim(each) for each in x):
            return tuple(self.per_point(value, f"x[{place}]") for place, value in enumerate(x))
        return self.per_point(x, "x")


def curve_fit(
    data: _Any,
    model: _Any,
    dim: _Any,
    p0: _Any = None,
    *,
    x: _Any = None,
    sigma: _Any = None,
    bounds: _Any = None,
    fixed: _Any = None,
    where: _Any = None,
    derive: _Any = None,
    include: _Any = (),
    **options: _Any,
) -> _Any:
    """Fit `model` along `dim` at every other position of `data`.

    >>> maps = curve_fit(cube, "a*exp(-k*time)", "time", p0={"a": cube.max("time"), "k": 0.1})
    >>> maps.k.where(maps.status == 0).plot()

    Args:
        data: A DataArray. If it holds a Dask array, the result is lazy.
        model: As for `manyfit.curve_fit`. In a formula, the names of coordinates along `dim` are predictors.
        dim: The dimension that holds one fit's points, or several.
        p0, bounds, fixed, prior: As for `manyfit.curve_fit`. What differs from fit to fit is a DataArray in a mapping.
        x: The predictor: a DataArray or a coordinate's name, or a tuple or mapping of them. The default is the
            coordinate of `dim`, or a tuple of those of several. Times must be turned into numbers.
        sigma, where: DataArrays, or numbers.
        derive: A mapping from new names to what `FitResult.derive` takes. Each gives a variable and its `_stderr`.
        include: Further variables, of "aic", "bic" and "prior_chi2".
        options: The other keywords of `manyfit.curve_fit`, except `axis` and `groups`.

    Returns:
        A Dataset with a variable for each parameter, `<name>_stderr`, `chi2` and `status`.
    """
    include = (include,) if isinstance(include, str) else tuple(include)
    if unknown := [name for name in include if name not in _EXTRAS]:
        raise ValueError(f"include names {unknown[0]!r}; use some of {', '.join(map(repr, _EXTRAS))}.")
    if derive is not None and not isinstance(derive, _abc.Mapping):
        raise TypeError('derive must be a mapping from new names, such as {"kep": "Ktrans/ve"}.')
    options |= {"x": x, "sigma": sigma, "bounds": bounds, "fixed": fixed, "where": where}
    frame, fit = _call(_fit.curve_fit, data, model, dim, p0, options)
    variables = [(name, fit[name]) for name in fit.names]
    if fit.stderr is not None:
        variables += [(f"{name}_stderr", fit.stderr[..., place]) for place, name in enumerate(fit.names)]
    for name, f in (derive or {}).items():
        variables += zip((name, f"{name}_stderr"), fit.derive(f), strict=True)
    return frame.dataset([*variables, *((name, getattr(fit, name)) for name in ("chi2", *include, "status"))])


def posterior(data: _Any, model: _Any, dim: _Any, p0: _Any = None, **options: _Any) -> _Any:
    """`manyfit.posterior` along `dim` at every other position of `data`.

    `model`, `p0` and the `options` that differ from fit to fit are given as for this module's `curve_fit`.

    Returns:
        A Dataset with each parameter's mean under its name, `<name>_std`, `<name>_r_hat`, `<name>_ess`, `success` and
        the fit's `status`. Unless `draws=0`, `<name>_draws` has the further dimension "draw".
    """
    from ._fit.api.posterior import posterior as sample

    frame, post = _call(sample, data, model, dim, p0, options)
    arrays = {"": post.mean, "_std": post.std, "_r_hat": post.r_hat, "_ess": post.ess}
    arrays |= {"_draws": post.draws} if post.draws.shape[-2] else {}
    variables = [
        (name + ending, array[..., j]) for ending, array in arrays.items() for j, name in enumerate(post.names)
    ]
    return frame.dataset([*variables, ("success", post.success), ("status", post.fit.status)])


def _call(
    function: _Any, data: _Any, model: _Any, dim: _Any, p0: _Any, options: dict[str, _Any]
) -> tuple[_Frame, _Any]:
    if not isinstance(data, _xr.DataArray):
        raise TypeError(f"data must be a DataArray, not {type(data).__name__}. Of a Dataset, pass one variable.")
    dims = tuple(dim) if isinstance(dim, tuple | list) else (dim,)
    if not dims or len(set(dims)) < len(dims) or not set(dims) <= set(data.dims):
        raise ValueError(f"dim is {dim!r}, but data has the dimensions {data.dims}. Name one, or several once each.")
    if refused := {"axis", "groups"} & set(options):
        raise TypeError(f"{refused.pop()} has no use here. Name the points' dimensions with dim.")
    frame = _Frame(data, dims)
    for name in ("bounds", "fixed"):
        if options.get(name) is not None:
            options[name] = frame.by_name(options[name], name, pairs=name == "bounds")
    if isinstance(prior := options.get("prior"), _abc.Mapping) and all(
        isinstance(p, tuple | list) for p in prior.values()
    ):
        options["prior"] = frame.by_name(prior, "prior", pairs=True)
    if isinstance(matrix := options.get("noise_covariance"), _xr.DataArray):
        options["noise_covariance"] = frame.matrix(matrix, "noise_covariance")
    return frame, function(
        model,
        frame.predictors(options.pop("x", None), model),
        data.transpose(*frame.batch, *dims).data,
        frame.by_name(p0, "p0"),
        sigma=frame.per_point(options.pop("sigma", None), "sigma"),
        where=frame.per_fit(options.pop("where", None), "where"),
        axis=tuple(range(-len(dims), 0)),
        **options,
    )
