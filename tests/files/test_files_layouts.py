"""Rows that are not data are never counted as data: the table is read rightly, or refused with the cause."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from command import refusal, result, run, save
from numpy.testing import assert_allclose

from manyfit._files.reading import read_table

LINE = "--model", "a*x + b"


pytestmark = pytest.mark.usefixtures("folder")


def typed(text):
    """A slash between blanks ends a line."""
    return save(text.replace(" / ", "\n") + "\n")


def sums(text):
    return result("reduce", typed(text)).iloc[0].tolist()


@pytest.mark.parametrize("separator", "\t;|,")
@pytest.mark.parametrize("label", ["well {}", "day 1 2 {}", "{} Jan 2024"])
def test_blanks_in_labels_separate_nothing(separator, label):
    rows = [
        ("Sample ID", "x", "y"),
        *((label.format(slope), str(x), str(slope * x)) for slope in (1, 3) for x in (0, 1)),
    ]
    frame = result("fit", typed("\n".join(map(separator.join, rows))), "--model", "a*x", "--by", "1")
    assert frame["Sample ID"].tolist() == [label.format(1), label.format(3)]
    assert_allclose(frame.a, [1, 3])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("well 1\t0\t5 / well 3\t1\t6", [1, 11]),
        ("Plate 7 / id\tx\ty / well 1\t0\t5 / well 3\t1\t6 / well 4\t1\t6", [2, 17]),
        ("Sample ID\tv / 1 2\t5 / 1 3\t6", [11]),
        ("id;site;v / a;b;0,5 / c;d;1,25", [1.75]),
        ("a\tb\t0,5 / c\td\t1,25", [1.75]),
        ("u\tv / 1 234,5\t2 000 / 1 000,25\t3 000", [2234.75, 5000]),
        ("1.5 2.5\t3 / 4.5 5.5\t6", [6, 8, 9]),
        ("id x y / a 1\t2 / b 3\t4", [4, 6]),
        ("\ta 1 2 / \tb 3 4", [4, 6]),
        ("id,\tx,\ty / a,\t1,\t2 / b,\t3,\t4", [4, 6]),
        ("id,x,y / a;b,1,2 / c;d,3,4", [4, 6]),
        ("Rings, twice / id v / a 1,5 / b 2,25", [3.75]),
        ("My results / well 1,2,3 / well 1,4,5", [6, 8]),
        ("day,v / 31.01.2024,1.5 / 01.02.2024,2", [3.5]),
        ("v / １．５ / 2", [3.5]),
    ],
)
def test_the_separator_is_told_from_the_marks_in_cells(text, expected):
    assert sums(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "well,400,410 / A1,0.5,0.6 / A2,0.3,0.4",
        ",400,410 / A1,0.5,0.6 / A2,0.3,0.4",
        "Land;2020;2021 / Bayern;13,1;13,2 / Hessen;6,2;6,3",
        "0,1,2 / 0.51,0.62,0.3 / 0.33,0.41,0.9",
        "400,410 / 0.5,0.6 / 0.3,0.4",
        "gene 0 5 10 / ctrl 4 8 9 / drug 2 1 7",
        "400,410,420 / 0.5,0.7,0.6 / 0.3,0.6,0.4",
    ],
)
def test_a_first_row_that_may_be_a_header_of_numbers_is_refused(text):
    assert "line 1 could be a header of numbers or a row of data" in refusal("reduce", typed(text), "--op", "mean")


def test_both_remedies_for_a_header_of_numbers_work():
    rows = " / A1,0.5,0.6 / A2,0.3,0.4"
    assert_allclose(result("reduce", typed("well,c400,c410" + rows), "--op", "mean"), [(0.4, 0.5)])
    assert_allclose(sums("id,u,v / well,400,410" + rows), [400.8, 411])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,1,2 / b,3,4 / c,5,6", [9, 12]),
        ("A1,1,2 / A2,30.5,40.5 / A3,31.5,41.5", [63, 84]),
        ("ctrl,0,1 / ctrl,1,2.5 / drug,2,4.5", [3, 8]),
        ("1,2,3 / 1.5,2.25,3.5", [2.5, 4.25, 6.5]),
        ("3 / 1 / 2 / 4", [10]),
        ("state,v / ND,4 / SC,9 / SD,1", [14]),
        ("assay,v / Total RNA,4 / Total DNA,9 / Total protein,1", [14]),
        (",,id,u,v / ,,blank,1,2 / ,,S1,3.5,4 / ,,S2,4.5,5", [9, 11]),
        ("1 / 2, / 4,", [7]),
        ("kind,v / mean,7 / raw,1 / mean,2 / raw,4", [14]),
        ("# note: a / x,y / 1,2 / 2,3 / # note: b / 3,4 /  / 4,5", [10, 14]),
        ("x,y,z / 1,0,2 / 2,0,3 /  / 1,1,4 / 2,1,5", [6, 2, 14]),
    ],
)
def test_data_that_resembles_something_else_is_data(text, expected):
    assert sums(text) == expected


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("title", ["", "Scan,,,, / ", "Scan,,,, / Plate,7,,, / ,,,, / "])
def test_a_wide_table_between_a_padded_title_and_notes(separator, title):
    notes = "".join(f" / Read {k} at 25 C,,,," for k in range(6)) if title else ""
    text = title + "nm,400,410,420,430 / A1,0.5,0.6,0.7,0.8 / A2,1,1.2,1.4,1.6" + notes
    frame = result("fit", typed(text.replace(",", separator)), *LINE, "--each", "row")
    assert frame.nm.tolist() == ["A1", "A2"]
    assert_allclose(frame[["a", "b"]], [(0.01, -3.5), (0.02, -7)])
    assert "could be a header of numbers" in refusal("reduce", "t.csv")


def test_a_wide_table_needs_its_header_and_keeps_its_empty_rows():
    assert "takes x from the header" in refusal("fit", typed("A1,1,2,4 / A2,2,3,5"), *LINE, "--each", "row")
    frame = result("fit", typed("Scan,,, / nm,1,2,4 / A1,2,3,5 / A2,,,"), *LINE, "--each", "row")
    assert frame.n_points.tolist() == [3, 0]


@pytest.mark.parametrize("separator", "\t, ")
@pytest.mark.parametrize("count", ["3", "3,3"])
def test_a_count_above_the_points_is_no_row(separator, count):
    assert sums(f"{count} / 1,2,3 / 4,5,6 / 7,8,9.5".replace(",", separator)) == [12, 15, 18.5]
    assert "skipped the count of the rows (line 1)" in run("reduce", "t.csv")[2]


def test_a_count_that_is_wrong_or_may_be_data_is_refused():
    assert "not the count of the 2 rows" in refusal("reduce", typed("3 / 1\t2\t3 / 4\t5\t6"))
    assert "not the count of the 5 rows" in refusal("reduce", typed("2 / 1,2 / 3,4 / 2 / 5,6 / 7,8"))
    assert "could be data or the count" in refusal("reduce", typed("3 / 1.5 / 2.5 / 0.25"))


def test_the_points_of_nist(reference_data):
    paths = sorted(reference_data.glob("nist*shapes/*.ds"))
    assert paths
    for path in paths:
        table = read_table(path)
        assert table.matrix(table.names).tolist() == np.loadtxt(path, skiprows=1).tolist()
    points = np.loadtxt(reference_data / "nist_more_shapes" / "cir2.ds", skiprows=1)
    pd.DataFrame(points, columns=list("xyz")).to_csv("t.csv", index=False)
    assert "tilted plane" in refusal("circle", "t.csv")


@pytest.mark.parametrize("rows", ["Total,6 / Mean,2 / SD,1", "Total:,6", " / N,3 / Average,2.0 / Min,1 / Max,3"])
def test_summaries_that_add_up_are_left_out(rows):
    assert sums("name,v / a,1 / b,2 / c,3 / " + rows) == [6]
    assert "skipped the summary of the rows" in run("reduce", "t.csv")[2]


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        ("a,1 / b,2 / Total,7 / Mean,9 / SD,1", 4),
        ("a,1 / b,2 / c,3 / SD,1", 5),
        ("a,1 / b,2 / Total,3 / Spread,1", 4),
        ("a,1 / b,2 / c,3 / ,6", 5),
        ("a,1 / b,2 / c,3 / Mean of wells,2 / SD of wells,1", 5),
        ("Total,3 / a,1 / b,2", 2),
        ("a,1 / a,2 / a Total,3 / b,4 / b,5 / b Total,9 / Grand Total,12", 4),
        ("a,1 / b,2 / Subtotal,3 / c,4 / d,5 / Subtotal,9", 4),
    ],
)
def test_other_summaries_are_refused(rows, line):
    message = refusal("reduce", typed("name,v / " + rows))
    assert f"line {line}: " in message
    assert "looks like a summary" in message


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("##TITLE=a / 1, 2 / 2, 4 / ##END= / ##TITLE=b / 3, 9 / 4, 12 / ##END=", 6),
        ("##TITLE= 1 / ##NPOINTS= 2 / 1 2 / 2 4 / ##END= / ##TITLE= 2 / 1 3 / 2 6 / ##END=", 7),
        ("# scan 1 / 1,2 / 2,4 / # scan 2 / 0,0 / 3,9", 5),
        ("x y / 1 2 / 2 4 /  /  / 1 3 / 2 6", 6),
    ],
)
def test_blocks_are_not_pooled(text, line):
    for command in (["reduce"], ["fit", *LINE], ["circle"]):
        assert f"several blocks, and another begins at line {line}" in refusal(*command, typed(text))


def test_one_block_or_labelled_blocks_are_read():
    assert sums("##TITLE=a / ##NPOINTS= 2 / 1 2 / 2 4 / ##END=") == [3, 6]
    text = "x,y,id / 1,2,a / 2,4,a / ##TITLE=b / 1,3,b / 2,6,b"
    assert_allclose(result("fit", typed(text), "--model", "a*x", "--by", "id").a, [2, 3])
    text = "well,1,2 / A1,2,4 / well,1,2 / A1,3,6"
    assert "several blocks" in refusal("fit", typed(text), *LINE, "--each", "row")


def test_a_circle_in_a_tilted_plane_is_not_fitted_as_its_shadow():
    angle = np.linspace(0, 5, 40)
    x, y = 4 * np.cos(angle), 4 * np.sin(angle)
    pd.DataFrame({"x": x, "y": 0.6 * y, "Z": 0.8 * y}).to_csv("t.csv", index=False)
    assert "third coordinate, 'Z', and the points lie in a tilted plane" in refusal("circle", "t.csv")
    assert result("circle", "t.csv", "--x", "x", "--y", "y").r[0] < 3.6
    pd.DataFrame({"x1": x, "y1": 0.6 * y, "z1": 0.8 * y}).to_csv("t.csv", index=False)
    assert "tilted plane" in refusal("circle", "t.csv", "--each", "column")
    for z in (7.1, np.random.default_rng(0).normal(0, 0.3, 40)):
        pd.DataFrame({"x": x, "y": y, "z": z}).to_csv("t.csv", index=False)
        assert result("circle", "t.csv").r[0] == pytest.approx(4)
        assert ("left out the column 'z'" in run("circle", "t.csv")[2]) == (np.ndim(z) == 1)


def test_a_no_break_space_makes_no_other_label():
    text = "my\u00a0id,x,y / a 1,1,2 / a\u00a01,2,4"
    assert result("fit", typed(text), "--model", "a*x", "--by", "my id").n_points.tolist() == [2]


def test_a_workbook_with_a_cover_and_numbers_as_text():
    book = openpyxl.Workbook()
    book.active.append(["Exported today"])
    sheet = book.create_sheet("data")
    for row in (["v"], ["1,210.25"], [2]):
        sheet.append(row)
    book.save("t.xlsx")
    assert result("reduce", "t.xlsx").v.tolist() == [1212.25]


@pytest.mark.parametrize("title", ["", '"A 5 inch / plate" / ', '5" plate / '])
def test_names_that_wrap_in_their_cells(title):
    frame = result("reduce", typed(title + '"Time / (s)","Signal / (mV)" / 1,2 / 3,4'))
    assert frame.to_dict("list") == {"Time (s)": [4], "Signal (mV)": [6]}
    assert "line 5, column 'b'" in refusal("reduce", typed('"a / (s)",b / 1,2 / 3,4 / 5,six'))
    assert "well no" in result("fit", typed('"well / no",1,2,3 / A1,2,4,6'), *LINE, "--each", "row")
