"""Random formulas and tables are read rightly or refused clearly. The slow runs draw many more."""

import ast
import csv
import io
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from manyfit._expr.in_numpy import evaluate_in_numpy
from manyfit._files.reading import read_table
from manyfit._trace import Recorder
from manyfit._trace.formula import Formula

pytestmark = pytest.mark.filterwarnings("error")
lengths = pytest.mark.parametrize("rounds", [1, pytest.param(40, marks=pytest.mark.slow)])

VALUES = {"a": 0.7, "b": -1.3, "x": np.array([0.3, 1.9, -0.8])}
WORDS = (
    "a b x pi np . 1 2.5 1e308 1e400 1j True None + - * / ** ^ % // ( ) ( ) , < == = exp where clip max if else or not"
)
TOKENS = [*WORDS.split(), *'"[] \n\0éµ²\ud800:~@#', "\\d", "lambda", "0x1f", "1_0", "9" * 400]
# Those that magnify no rounding error without bound, as a jump or a sine of a huge number would.
FUNCTIONS = {"exp": 1, "log": 1, "log1p": 1, "sqrt": 1, "cbrt": 1, "tanh": 1, "arctan": 1, "erfc": 1, "erfcx": 1}
FUNCTIONS |= {"expit": 1, "absolute": 1, "hypot": 2, "minimum": 2, "maximum": 2, "clip": 3, "where": 3}


def value_of(text):
    formula, recorder = Formula(text), Recorder()
    traced = formula.trace(recorder, {name: recorder.input(k) for k, name in enumerate(formula.names)})
    inputs = [np.asarray(VALUES.get(name, 1.0)) for name in formula.names]
    return evaluate_in_numpy(recorder.finish(traced), inputs, recorder.numbers, ())


@lengths
def test_a_heap_of_tokens_is_a_formula_or_is_refused_as_none(rounds):
    rng, messages = random.Random(0), []
    for _ in range(4000 * rounds):
        try:
            value_of("".join(rng.choices(TOKENS, k=rng.randint(1, 7))))
        except ValueError as error:
            messages.append(str(error))
    assert 3000 * rounds < len(messages) < 3950 * rounds
    assert [message for message in messages if not message.startswith("the formula")] == []


def random_formula(rng, depth):
    """Its text, and its value by NumPy and SciPy."""
    if depth == 0 or rng.random() < 0.15:
        text = rng.choice(["a", "b", "x", "x", "0", "1", "2", "0.5", "1e300"])
        return text, np.asarray(VALUES[text] if text in VALUES else ast.literal_eval(text), float)
    operators = {"+": np.add, "*": np.multiply, "/": np.divide}
    name = rng.choice([*FUNCTIONS, *operators, *operators, *operators])
    texts, values = zip(*(random_formula(rng, depth - 1) for _ in range(FUNCTIONS.get(name, 2))), strict=True)
    with np.errstate(all="ignore"):
        value = (operators.get(name) or getattr(np, name, None) or getattr(special, name))(*values)
    return f"({f' {name} '.join(texts)})" if name in operators else f"{name}({', '.join(texts)})", value


@lengths
def test_random_formulas_agree_with_numpy(rounds):
    rng = random.Random(1)
    for _ in range(600 * rounds):
        text, expected = random_formula(rng, 2)
        got = value_of(text)
        assert np.allclose(got, expected, 1e-9, 1e-14, equal_nan=True), (text, got, expected)


def test_erfcx_of_huge_and_infinite_numbers():
    for text, x in ("1e300", 1e300), ("1/0", np.inf), ("-1/0", -np.inf), ("2e8", 2e8):
        assert_allclose(value_of(f"erfcx({text})"), special.erfcx(x), rtol=1e-14)


TABLES = [
    "x,y\n1,2\n3,4\n5.5,6\n", "a;b;c\n1,5;2;u\n3,25;4;v\n", "# c\nt  v\n(s) (m)\n1 2\n3 4\n", "sep=;\n1;2\n3;4\n",
    'Title\n\n"a b"\t"c"\n1\t"x\ny"\n2\tz\n', "1\n2\n3\n", "|a|b|\n|-|-|\n|1|2|\n", "",
]  # fmt: skip
PIECES = [
    *'"",;\t |\n\n\r#1-a.\'\\\0\x1a\ufeffé٣²\x0c\u2028\x85\xa0',
    *"sep= 1,5 1.000 NA total (s) 1e ``` inf 1_0".split(),
]


@lengths
def test_a_damaged_table_is_read_or_refused_by_name(rounds, tmp_path):
    rng, path, messages = random.Random(2), tmp_path / "table.csv", []
    for _ in range(150 * rounds):
        letters = list(rng.choice(TABLES))
        for _ in range(rng.randint(1, 5)):
            place = rng.randint(0, len(letters))
            letters[place : place + rng.choice([0, 0, 1, 4])] = [rng.choice(PIECES)]
        path.write_bytes("".join(letters).encode(rng.choice(["utf-8"] * 8 + ["utf-16", "utf-16-le"])))
        try:
            table = read_table(path)
            assert len(table)
            for name in table.numeric_names():
                assert len(table.numbers(name)) == len(table.labels(name)) == len(table)
        except ValueError as error:
            messages.append(str(error))
    assert 0 < len(messages) < 140 * rounds
    assert [message for message in messages if not message.startswith(str(path))] == []


@lengths
def test_a_table_in_any_dialect_gives_back_its_numbers(rounds, tmp_path):
    rng, path = random.Random(3), tmp_path / "table.csv"
    for _ in range(100 * rounds):
        separator, rows, columns = rng.choice(",;\t| "), rng.choice([1, 2, 5, 30]), rng.randint(2, 5)
        mark, form = rng.choice(".," if separator in ";\t" else "."), rng.choice([".2f", ".6e", ".0f", ".4f"])
        cells = [[format(rng.gauss(0, 10 ** rng.randint(0, 4)), form) for _ in range(columns)] for _ in range(rows)]
        names = (
            rng.sample(["x", "y", "time", "größe", "T_2", "signal", "dose"], columns) if rng.random() < 0.8 else None
        )
        text = io.StringIO(newline="")
        text.write(rng.choice(["", "", "\n\n", "# made on a Monday, at 9; by 3 of us\n" * rng.choice([1, 500])]))
        quoting, ending = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), rng.choice(["\n", "\r\n", "\r"])
        writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=ending)
        writer.writerows([names] * bool(names) + [[cell.replace(".", mark) for cell in row] for row in cells])
        path.write_bytes(text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))
        table = read_table(path)
        assert names in (None, table.names), text.getvalue()[-300:]
        got = np.column_stack([table.numbers(name) for name in table.names])
        assert_array_equal(got, np.array(cells, float), text.getvalue()[-300:])


@pytest.mark.parametrize("above", ["\n" * 1000, "# a setting: 3\n" * 1000], ids=["blank", "comments"])
def test_a_table_is_found_below_a_long_preamble(above, tmp_path):
    (path := tmp_path / "table.csv").write_text(above + "x,y\n1,2\n3,4\n")
    table = read_table(path)
    assert (table.names, table.matrix(table.names).tolist(), table.line(0)) == (["x", "y"], [[1, 2], [3, 4]], 1002)


@pytest.mark.parametrize("text", ["# made on a Monday, at 9\n1,2,3\n", "sep=§\na§b§c\n1§2§3\n"])
def test_one_row_below_a_comment_or_an_unusual_separator(text, tmp_path):
    (path := tmp_path / "table.csv").write_text(text, encoding="utf-8")
    table = read_table(path)
    assert table.matrix(table.names).tolist() == [[1, 2, 3]]
