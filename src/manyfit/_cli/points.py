"""From a table, long or wide, to one list of points with a label for each."""

import itertools
import re
import string
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._files.clocks import is_clock
from .._files.sniff import is_number
from .._files.sources import listed
from .._files.tables import Table
from .._trace.formula import normal_name
from .common import say
from .options import Each, Text, Texts, assignments, interval, number


class Points(NamedTuple):
    """For a shape, `x` holds the coordinates and there is no `y`. `titles` are for a plot's axes."""

    x: dict[str, np.ndarray]
    y: np.ndarray | None
    sigma: np.ndarray | None
    keys: pd.DataFrame | None
    titles: tuple[str, ...]


class Picker:
    """Picks a table's rows and columns, and remembers which columns are taken."""

    def __init__(
        self, table: Table, keep: Texts, by: Texts, sigma: Text, each: Each | None, time_format: Text = None
    ) -> None:
        self._time_format = time_format
        self._sliced = []  # the columns of --keep
        for name, text in assignments(keep, "--keep", "z=1.25:1.35"):
            (low, high), column = interval(text, "--keep"), table.column(name, "--keep")
            values = table.numbers_or_times(column, time_format)
            table = table.only((low <= values) & (values <= high))
            if not len(table):
                span = f"{np.fmin.reduce(values):g} to {np.fmax.reduce(values):g}"
                raise ValueError(f"--keep {name}={text} leaves no rows; the column runs from {span}.")
            self._sliced.append(column)
        self._table, self._each = table, each
        self._by = list(dict.fromkeys(table.column(name, "--by") for name in by or []))
        self._sigma, self._noise = _column_or_number(table, sigma, each)
        self._listed = f"The columns of {table.source} are {listed(table.names)}; --header names another line."

    def circles(self, x: str | None, y: str | None, shape: str = "circle", has_pairs: bool = True) -> Points:
        """Or ellipses. A column z is a third coordinate, unless the user has named both others, or has sliced by it."""
        table = self._table
        if self._each:
            if x or y:
                raise ValueError("--x and --y do not go with --each, which pairs the columns by name. Leave them out.")
            labels, xs, ys = self._pairs()
            points = self._points({"x": table.matrix(xs), "y": table.matrix(ys)}, None, ("x", "y"), labels)
            zs = [table.find("z" + name[1:] if name[0] in "xX" else name[:-1] + "z") for name in xs]
            self._check_level(points, zs, "Remove the columns of z", shape)
            return points
        otherwise = ", or pass --each for pairs" if has_pairs else ", or use circle3d" * (shape == "circle")
        if not (x or y or table.has_header):
            x, y = self._beside_a_constant(self._free())
        points = self.coordinates({"x": x, "y": y}, otherwise)
        third = [] if x and y else self._named_like("z", *points.titles, *self._sliced)
        if third and self._check_level(points, third[:1], "Pass --x {} --y {}".format(*points.titles), shape):
            say(f"left out the column {third[0]!r}: the {shape} is that of the points as seen along it.")
        return points

    def _beside_a_constant(self, columns: Sequence[str]) -> tuple[str, str] | tuple[None, None]:
        """The two that vary, if a third does not."""
        if len(columns) != 3:
            return None, None
        numbers = {name: self._table.numbers(name) for name in columns}
        varying = [name for name, values in numbers.items() if np.fmin.reduce(values) < np.fmax.reduce(values)]
        if len(varying) != 2:
            return None, None
        say(f"x is column {varying[0]!r}, and y is column {varying[1]!r}; the other is constant.")
        return varying[0], varying[1]

    def lines(self, x: str | None, y: str | None, z: str | None, must_be_flat: bool) -> Points:
        """They lie in space if there is a third coordinate, as for `circles`, or just three columns without names."""
        is_unnamed = not (x or y or self._table.has_header) and len(self._free(*self._sliced)) == 3
        has_z = z or is_unnamed or (not (x and y) and self._named_like("z", x, y, *self._sliced))
        if not has_z:
            return self.coordinates({"x": x, "y": y}, ", and any --z")
        points = self.coordinates({"x": x, "y": y, "z": z})
        if not must_be_flat:
            return points
        x, y = self._beside_a_constant(points.titles)
        if x is None:
            raise ValueError("--method minimum_zone is for lines in a plane. Name just two columns, with --x and --y.")
        return self.coordinates({"x": x, "y": y})

    def coordinates(self, given: dict[str, str | None], otherwise: str = "") -> Points:
        """By the options, else by name, else in their order if there are no other columns of numbers."""
        table = self._table
        named = [table.column(name, f"--{axis}") if name else table.find(axis) for axis, name in given.items()]
        flags = _in_words([f"--{axis}" for axis in given])
        if None in named:
            alike = [self._named_like(axis, *named) for axis in given]
            named = [name or (each[0] if len(each) == 1 else None) for name, each in zip(named, alike, strict=True)]
            free = self._free(*named)
            if "z" in given and any(named):
                free = [name for name in free if not self._counts_rows(name)]
            if len(free) != named.count(None) > 0:
                raise ValueError(f"name the coordinates with {flags}{otherwise}. {self._listed}")
            named = [name or free.pop(0) for name in named]
            *others, last = (f"{axis} is column {name!r}" for axis, name in zip(given, named, strict=True))
            say(f"{', '.join(others)}, and {last}.")
        columns = dict(zip(given, map(str, named), strict=True))
        for (axis, column), (other, twin) in itertools.combinations(columns.items(), 2):
            if column == twin:
                raise ValueError(f"{axis} and {other} are both column {column!r}. Name them with {flags}.")
        return self._points({axis: table.matrix([name]) for axis, name in columns.items()}, None, (*columns.values(),))

    def _counts_rows(self, name: str) -> bool:
        values = self._table.numbers(name)
        return bool(len(values) > 2 and values[0] % 1 == 0 and (np.diff(values) == 1).all())

    def _named_like(self, axis: str, *taken: str | None) -> list[str]:
        """The columns with such names as Z, z_mm, z (m) or CloudCompare's //X, but not z_err."""
        pattern = rf"(//)?{axis}(?![ _(\[]*(err|std|sd|sig|unc|dev|var|tol))([ _(\[].*)?"
        return [name for name in self._free(*taken) if re.fullmatch(pattern, name, re.IGNORECASE)]

    def _check_level(self, points: Points, zs: Sequence[str | None], remedy: str, shape: str) -> bool:
        """Seen along z, a circle in a tilted plane is an ellipse. Returns whether z varies in any circle."""
        if None in zs:
            return False
        xyz = pd.DataFrame({**points.x, "z": self._table.matrix(list(map(str, zs))).ravel()})
        group = np.zeros(len(xyz), int)
        if points.keys is not None:
            group = points.keys.groupby(list(points.keys), observed=True).ngroup().to_numpy()
        is_known = np.isfinite(xyz).all(axis=1).to_numpy()
        groups = xyz[is_known].groupby(group[is_known])
        centred, group = (xyz[is_known] - groups.transform("mean")).to_numpy(), groups.ngroup().to_numpy(int)
        scatter = np.zeros((groups.ngroups, 3, 3))
        np.add.at(scatter, group, centred[:, :, None] * centred[:, None, :])
        spreads, directions = np.linalg.eigh(scatter)
        count, thickness, breadth = np.bincount(group), spreads[:, 0], spreads[:, 1]
        tilt = 1 - directions[:, 2, 0] ** 2  # the square of its sine
        is_plane = (thickness < 0.05 * breadth) & (breadth > 1e-12 * spreads[:, 2])
        if (is_plane & ((tilt - 1e-4) * breadth * count > 25 * np.abs(thickness))).any():  # beyond the noise
            other = "`manyfit shape circle3d`, or manyfit.fit_circle_3d, fits the circle in space. " * (
                shape == "circle"
            )
            raise ValueError(
                f"{self._table.source} has a third coordinate, {zs[0]!r}, and the points lie in a tilted plane. "
                f"{other}{remedy} to fit the points as seen along z."
            )
        return bool((groups.z.nunique() > 1).any())

    def curves(self, names: Sequence[str], x: dict[str, str], ys: Sequence[str], stated: Collection[str]) -> Points:
        """A model's `names` that are columns are predictors, unless `stated` to be parameters. `x` gives more."""
        table = self._table
        if self._each is Each.row:
            if self._time_format:
                raise ValueError("--time-format is for a column, and --each row takes x from the header. Leave it out.")
            if ys:
                raise ValueError("--y does not go with --each row, which fits every row. Choose rows with --lines.")
            return self._curve_in_each_row(names, x)
        chosen = [column for text in ys for column in self._span(text)] if self._each else []
        y = table.column(ys[-1], "--y") if ys and not self._each else None
        if y and len(ys) > 1:
            say(f"fitted only the last --y, {y!r}. With --each column, all are fitted.")
        if set(names) & {*x, "x", *map(normal_name, table.names)} - set(stated):  # some predictor is left
            names = [name for name in names if name in x or name == "x" or name not in stated]
        if y and y in names and y not in x:
            raise ValueError(f"the formula uses {y!r}, which is the column being fitted. Rename the parameter.")
        given = {name: table.column(column, "--x") for name, column in x.items()}
        predictors = self._predictors([name for name in names if name not in given], y, bool(given))
        self._check_found(predictors, given)
        predictors |= given
        free = self._free(y, *chosen, *predictors.values())
        if not (y or self._each) and (y := table.find("y")):
            y = None if y in predictors.values() else y
            free = [name for name in free if name != y]
        clocks = [name for name in table.clock_names() if name not in self._by] if not predictors else []
        if "x" in names and len(clocks) == 1 and len(free) == 1 - bool(y or chosen):
            free.insert(0, clocks[0])
        elif "x" in names and clocks and self._each:
            raise ValueError(f"x could be the clock times of {clocks[0]!r}, or not. Name its column with --x.")
        is_first_x = len(free) > 1 if self._each and not chosen else len(free) == 2 - bool(y or chosen)
        if "x" in names and not predictors and is_first_x:
            predictors = {"x": (first := free.pop(0))}
            is_index = len(free) > 1 and first in table.numeric_names() and self._counts_rows(first)
            say(f"x is column {first!r}{', which counts the rows. --x names another' * is_index}.")
        if "x" in names and "x" not in predictors:
            raise ValueError(f"name the column of the model's predictor with --x. {self._listed}")
        if not predictors:
            raise ValueError(f"the formula must name a column, or call its predictor x. {self._listed}")
        if not (y or chosen) and (not free if self._each else len(free) != 1):
            raise ValueError(f"name the column to fit with --y, or fit them all with --each column. {self._listed}")
        if both := [name for name in chosen if name in (*predictors.values(), *self._by)]:
            raise ValueError(f"--y includes {both[0]!r}, which is a predictor or holds the labels. Leave it out.")
        fitted = [y] if y else list(dict.fromkeys(chosen)) or self._without_other_xs(free, predictors.values())
        columns = {
            name: table.numbers_or_times(column, self._time_format)[:, None] for name, column in predictors.items()
        }
        titles = ", ".join(predictors.values()), "y" if self._each else fitted[0]
        if self._each:
            self._note_unused([*predictors.values(), *fitted])
        return self._points(columns, table.matrix(fitted), titles, fitted)

    def _span(self, text: str) -> list[str]:
        """A column, or those from one to another, as in A1:H12."""
        table = self._table
        ends = text.split(":") if text.count(":") == 1 and not table.find(text) else [text]
        places = [table.names.index(table.column(end, "--y")) for end in ends]
        return table.names[min(places) : max(places) + 1]

    def _without_other_xs(self, curves: list[str], predictors: Iterable[str]) -> list[str]:
        """Some instruments write x again beside each curve, under the same name or as t1, y1, t2, y2."""
        table, remedy = self._table, "Fit each x's curves by themselves, with --x and --y."
        for x in predictors if self._each else ():
            for twin in [name for name in table.others([x]) if table.typed_names[name] == table.typed_names[x]]:
                own = table.numbers_or_times(twin, self._time_format)
                if not ((own == table.numbers_or_times(x, self._time_format)) | np.isnan(own)).all():
                    raise ValueError(f"{twin!r} differs from the predictor {x!r}, and is hardly a curve. {remedy}")
                curves = [name for name in curves if name != twin]
            alike = [name for name in curves if re.sub(r"\d", "", name) == re.sub(r"\d", "", x)]
            if any(map(str.isalpha, x)) and 0 < len(alike) < len(curves):
                say(f"took {listed(alike)} for curves over {x!r}, not for other predictors. Otherwise pass --y.")
        if not curves:
            raise ValueError(f"there is no curve beside the predictor. {self._listed}")
        return curves

    def _curve_in_each_row(self, names: Sequence[str], x: dict[str, str]) -> Points:
        table = self._table
        if x or "x" not in names:
            raise ValueError("with --each row, the formula must call the header's numbers x, and --x has no use.")
        columns = [name for name, typed in table.typed_names.items() if is_number(typed) or is_clock(typed)]
        columns = [name for name in columns if name not in self._by]
        if not (table.has_header and columns):
            raise ValueError(
                f"--each row takes x from the header, as in sample,0,0.5,1. {table.source} has no such line: "
                "name it with --header."
            )
        if not self._by:
            if doubtful := [name for name in self._free(*columns) if name != table.names[0]]:
                say(f"took {listed(doubtful)} for labels, not points, since the header gives no x there.")
            self._by = table.others(columns)
        self._note_unused(columns)
        return self._points({"x": table.header_numbers(columns)[None]}, table.matrix(columns), ("x", "y"))

    def _pairs(self) -> tuple[list[str], list[str], list[str]]:
        """Columns such as x1 and y1, or left_x and left_y, and what else their names hold."""
        pairs = []
        for name in map(self._table.typed_names.__getitem__, self._free()):
            for pattern, partner in ((r"x(.+)", "y{}"), (r"(.+)x", "{}y")):
                found = re.fullmatch(pattern, name, re.IGNORECASE)
                if found and (other := self._table.find(partner.format(found[1]))):
                    pairs.append((found[1].strip(" _.-") or name, self._table.column(name), other))
                    break
        labels, xs, ys = ([pair[k] for pair in pairs] for k in range(3))
        if not pairs or len(set(labels)) < len(labels):
            raise ValueError(f"--each needs distinct pairs such as x1, y1 or left_x, left_y. {self._listed}")
        if self._each is Each.row:
            self._by = self._by or self._table.others(xs + ys)
        self._note_unused(xs + ys)
        return labels, xs, ys

    def _note_unused(self, used: list[str]) -> None:
        if others := self._table.others(used + self._by):
            say(f"left out the column{'s' * (len(others) > 1)} {listed(others)}.")

    def _free(self, *taken: str | None) -> list[str]:
        used = {*taken, *self._by, self._sigma}
        return [name for name in self._table.numeric_names() if name not in used]

    def _predictors(self, names: Sequence[str], y: str | None, has_some: bool) -> dict[str, str]:
        """The names that are columns. Case is ignored only if no name matches as it is, since T is not t."""
        table = self._table
        columns = {
            normal_name(typed): typed for name, typed in table.typed_names.items() if name not in (y, self._sigma)
        }
        found = {name: table.column(columns[name]) for name in names if name in columns}
        loosened = ["x"] if "x" in names else () if found or has_some else names
        loose = {name: table.find(name) for name in loosened if name not in found}
        loose = {name: column for name, column in loose.items() if column in columns.values()}
        if len(loose) > 1:
            raise ValueError(
                f"{', '.join(loose)} match columns in another case, and could be predictors or parameters. "
                f"Spell the predictors as the table does. {self._listed}"
            )
        return found | {name: str(column) for name, column in loose.items()}

    def _check_found(self, found: dict[str, str], given: dict[str, str]) -> None:
        """A column that is `found` by its name may be named like a parameter by chance, above all in a wide table."""
        usable = {*self._free(), *self._table.clock_names()} - set(self._by)
        columns = [name for name in self._table.names if name in usable]
        is_alone = len(found) + len(given) == 1
        for name, column in found.items():
            is_usual = name == "x" or (name == "t" and not given) or (not given and [column] == columns[:1])
            if is_usual or (is_alone and not self._each):
                continue
            remedy = f"For a parameter, give it a start, as in --start {name}=1; for a predictor, --x {name}={column}."
            curves = _lettered(columns)
            is_curve = column in curves and not (is_alone and len(curves) == len(columns))
            if self._each and (is_curve or sum(each == found[each] for each in found) > 1):
                raise ValueError(f"the formula's {name} could be a parameter, or the column {column!r}. {remedy}")
            say(f"took the column {column!r} for the predictor {name}. If {name} is a parameter, give it a --start.")

    def _points(
        self, x: dict[str, np.ndarray], y: np.ndarray | None, titles: tuple[str, ...], labels: Sequence[str] = ()
    ) -> Points:
        """Each array has a row for each of the table's, and a column for each of `labels`; or broadcasts to that."""
        table = self._table
        sigma = table.matrix([self._sigma]) if self._sigma else self._noise
        given = [each for each in (*x.values(), y, sigma) if each is not None]
        rows, width = shape = np.broadcast_shapes(*(each.shape for each in given))
        is_missing = np.logical_or.reduce(np.isnan(np.broadcast_arrays(*given)))
        if count := int(is_missing.sum()):
            lines = listed([table.line(row) for row in np.flatnonzero(is_missing.any(axis=1))[:6]], 5)
            what = ("point" if self._each else "row") + "s" * (count > 1)
            say(f"left out {count} {what} with a missing value (line {lines}).")
        keys = {name: _in_order(table.labels(name)).repeat(width) for name in self._by}
        if self._each is Each.column:
            keys[_unused_name("column", keys)] = pd.Categorical.from_codes(np.tile(np.arange(width), rows), labels)
        elif self._each is Each.row and (not keys or pd.DataFrame(keys)[::width].duplicated().any()):
            keys[_unused_name("line", keys)] = np.repeat([table.line(row) for row in range(rows)], width)

        def flat(values: np.ndarray) -> np.ndarray:
            return np.broadcast_to(values, shape).ravel()

        y, sigma = (None if each is None else flat(each) for each in (y, sigma))
        x = {name: flat(each) for name, each in x.items()}
        return Points(x, y, sigma, pd.DataFrame(keys) if keys else None, titles)


def _column_or_number(table: Table, sigma: Text, each: Each | None) -> tuple[str | None, np.ndarray | None]:
    """--sigma as a column's name, or as one value for all points. In a long table, a whole number counts columns."""
    if not sigma:
        return None, None
    if is_number(sigma) and (each or not (sigma.isdecimal() or table.find(sigma))):
        if not 0 < (noise := number(sigma, "--sigma")) < np.inf:
            raise ValueError(f"--sigma is {sigma}; a standard deviation is above zero.")
        return None, np.array(noise)
    if each:
        raise ValueError(
            "with --each, --sigma is one number. For a column, use a long table, with a row for each point."
        )
    if not sigma.isdecimal() or table.find(sigma):
        return table.column(sigma, "--sigma"), None
    remedy = f"For one value for all points, write --sigma {sigma}.0"
    if not 0 < int(sigma) <= len(table.names):
        raise ValueError(f"--sigma: {table.source} has no column {sigma}. {remedy}.")
    say(f"sigma is column {(column := table.column(sigma, '--sigma'))!r}. {remedy}.")
    return column, None


def _lettered(columns: Sequence[str]) -> list[str]:
    """The runs a, b, … and A, B, … among them."""
    alphabets = string.ascii_lowercase, string.ascii_uppercase
    runs = [list(itertools.takewhile(set(columns).__contains__, letters)) for letters in alphabets]
    return [name for run in runs if len(run) > 1 for name in run]


def _in_words(words: Sequence[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}"


def _unused_name(name: str, taken: dict[str, object]) -> str:
    return _unused_name(f"{name}_", taken) if name in taken else name


def _in_order(labels: np.ndarray) -> pd.Categorical:
    """Labels stay as typed, but a column of numbers sorts as numbers."""
    order = np.sort(pd.unique(labels))
    as_numbers = pd.to_numeric(order, errors="coerce")
    return pd.Categorical(labels, order if np.isnan(as_numbers).any() else order[np.argsort(as_numbers, kind="stable")])
