"""A tied parameter's column, from the finished fit's other ones."""

from .... import _lang as lang
from ...._expr.derivative import Differentiated
from ...._lang import I64, Value, maths, select
from ...maths.linear import add_up
from ...maths.ties import Ties, parameters_in
from ..fit_list import fit_in, slot_range


def fill_ties(ties: Ties, size: int, type: lang.Type, has_covariance: bool) -> None:
    """A kernel. With g a tie's gradient, its row of the covariance is gᵀC."""
    params, covariance, stderr = (lang.buffer(name, type) for name in ("params", "covariance", "stderr"))
    for slot, is_real in lang.Team(1).problems(*slot_range()):
        first = fit_in(slot).to(I64) * size
        with lang.when(is_real):
            for j, expression in ties:
                used = parameters_in(expression)
                tie = Differentiated(expression, type, {k: params[first + k] for k in used})
                value, parts = tie.at([])
                params[first + j] = select(lang.is_nan(params[first + j]), params[first + j], value)
                if not (has_covariance and used):
                    continue
                slopes = {k: factor * part for k, factor, part in zip(used, tie.factors, parts, strict=True)}

                def times_column(i: Value | int, slopes: dict[int, Value] = slopes, first: Value = first) -> Value:
                    return add_up([slope * covariance[(first + k) * size + i] for k, slope in slopes.items()])

                for i in lang.count(0, size):
                    covariance[(first + j) * size + i] = covariance[(first + i) * size + j] = times_column(i)
                covariance[(first + j) * size + j] = variance = times_column(j)
                stderr[first + j] = maths.sqrt(lang.maximum(variance, 0))
