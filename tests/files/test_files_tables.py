"""Every way of saving a table gives the clean file's result, or a message that names the line and the cause."""

import csv
import gzip
import io
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import pytest
from command import output, refusal, result, run, save
from numpy.testing import assert_allclose

import manyfit as mf

LABELS = ["007", "NA", "Zürich"]
RING = np.array([(5.5, 0.25), (4.25, 3.5), (0.5, 5.125), (-3.5, 4.25)])
POINTS = np.array([RING, 2 * RING, RING + np.array([1250, 0])])
ROWS = [(label, *point) for label, ring in zip(LABELS, POINTS.tolist(), strict=True) for point in ring]
HEADER, BODY = "id,x,y\n", "".join(f"{label},{x},{y}\n" for label, x, y in ROWS)
CLEAN = HEADER + BODY
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


pytestmark = pytest.mark.usefixtures("folder")


def workbook(*sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for number, rows in enumerate(sheets, 1):
        sheet = book.create_sheet(f"run {number}")
        for row in rows:
            sheet.append(row)
    book.save(saved)
    return saved.getvalue()


def check(command, file, by="id"):
    if command == "reduce":
        assert_allclose(result("reduce", file, "-c", "2", "-c", "3"), [POINTS.sum((0, 1))], rtol=1e-14)
        return
    options = ["--model", "a*x + b"] if command == "fit" else []
    frame = result(command, file, "--by", by, *options)
    assert frame.iloc[:, 0].tolist() == LABELS
    if command == "fit":
        assert_allclose(frame[["a", "b"]], [np.polyfit(*ring.T, 1) for ring in POINTS], rtol=1e-8)
    else:
        assert_allclose(frame[["x0", "y0", "r"]], mf.fit_circle(POINTS).params, rtol=1e-7)


COMMANDS = pytest.mark.parametrize("command", ["circle", "fit", "reduce"])
FORMS = {
    "commas": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "blanks": CLEAN.replace(",", "   ").replace("\n", "\n  "),
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "decimal commas and blanks": GERMAN.replace(";", " "),
    "decimal commas in quotes": '"' + GERMAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "thousands": GERMAN.replace(";12", ";1.2"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "UTF-16 from Windows without a mark": CLEAN.encode("utf-16-le"),
    "UTF-32": CLEAN.encode("utf-32"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "separate accents": unicodedata.normalize("NFD", CLEAN[:-20]) + CLEAN[-20:],
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": "Rings, measured twice\n\nOperator: 7\n" + CLEAN,
    "comments": "# rings\n# 3 of them, 4 points each\n" + CLEAN,
    "header as a comment": "# " + CLEAN,
    "Excel's hint": "sep=;\n" + GERMAN,
    "units": HEADER + ",(mm),[mm]\n" + BODY,
    "bare units": HEADER + ",mm,mm\n" + BODY,
    "code fence": f"```csv\n{CLEAN}```\n",
    "empty rows": CLEAN.replace("\nNA", "\n\n,,\nNA", 1) + ",,\n\n",
    "empty last column": CLEAN.replace("\n", ",\n"),
    "names in capitals and padded": " ID , X,Y \n" + BODY,
    "no header": BODY,
    "gzip": gzip.compress(CLEAN.encode()),
}


@COMMANDS
@pytest.mark.parametrize("form", FORMS)
def test_text_forms(command, form):
    if form == "no header" and command != "reduce":
        frame = result(command, save(BODY), "--by", "1", *(["--model", "a*x + b"] if command == "fit" else []))
        assert frame.n_points.tolist() == [4, 4, 4]
        expected = np.polyfit(*RING.T, 1)[0] if command == "fit" else mf.fit_circle(RING)["x0"]
        assert frame.iloc[0, 1] == pytest.approx(expected)
    else:
        check(command, save(FORMS[form]))


@COMMANDS
def test_standard_input(command, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(GERMAN.encode("utf-16"))))
    check(command, "-")


@COMMANDS
def test_workbooks_and_parquet(command):
    rows = [["Rings"], [], ["id", "x", "y"], *ROWS[:-1], [unicodedata.normalize("NFD", LABELS[-1]), *ROWS[-1][1:]]]
    check(command, save(workbook(rows), "t.XLSX"))
    check(command, save(workbook([["other"], [1]], rows), "t.xlsx") + ":run 2")
    pd.DataFrame(rows[3:], columns=["id", "x", "y"], index=np.arange(12) ** 2).to_parquet("t.parquet")
    check(command, "t.parquet")


def test_a_workbook_says_which_sheet_it_read_and_keeps_its_numbers():
    save(workbook([["v"], [1.234], [2.345]], [["v"], [1.234], ["1,5"], ["2,5"]]), "t.xlsx")
    assert "read the sheet 'run 1'" in run("reduce", "t.xlsx")[2]
    assert "line 3, column 'v': '1,5'" in refusal("reduce", "t.xlsx:run 2")
    assert "no sheet 'run 3'" in refusal("reduce", "t.xlsx:run 3")
    assert "is an input" in refusal("reduce", "t.xlsx:run 1", "-o", "t.xlsx")


@COMMANDS
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "NA,#DIV/0!,1\n", "line 14, column 'x': '#DIV/0!' is not a number"),
        (CLEAN + "NA,1,2,3\n", "line 14 has 4 cells"),
        (CLEAN + 'NA,"1,2\n', "line 14 opens a quote"),
        (CLEAN + "Total,1,2\n", "line 14: 'Total' looks like a summary"),
        (CLEAN + "NA,1,2\0\n", "line 14 holds bytes that are not text"),
        (CLEAN.replace(",", " ") + "NA   2\n", "line 14 has fewer than 3 cells"),
        (GERMAN + "NA;1.5;2\n", "line 14, column 'x': '1.5' has a '.'"),
        ("id\tx\ty\na\t1,234\t2\n", "line 2, column 'x': '1,234' could hold a decimal comma or thousands"),
        (HEADER, "no rows"),
        ("", "it is empty"),
        (bytes(range(256)) * 4, "cannot be read"),
        (gzip.compress(CLEAN.encode())[:-9], "cannot be read"),
    ],
    ids=range(12),
)
def test_what_is_ambiguous_or_damaged_is_refused(command, text, message):
    options = {"circle": [], "fit": ["--model", "a*x"], "reduce": []}[command]
    assert message in refusal(command, save(text), *options)


@pytest.mark.parametrize("command", [["circle"], ["fit", "--model", "a*x"], ["reduce"]])
@pytest.mark.parametrize(
    ("text", "note"),
    [
        (CLEAN + "NA,,1\n", "line 14"),
        (CLEAN + "# NA,2,1\n", "comments among the rows (line 14)"),
        ("Rings\n" + CLEAN, "above the table (line 1)"),
        (HEADER + ",-,-\n" + BODY, "units below the header (line 2)"),
        ("a,1,two\n" + BODY, "took line 1 for the header"),
        ("id,site,x,y,by\na,b,NA,NA,c\n" + BODY.replace(",", ",s,", 1).replace("\n", ",c\n")[:18] * 3, "line 2"),
    ],
    ids=range(6),
)
def test_no_row_is_dropped_in_silence(command, text, note):
    assert note in run(command[0], save(text), *command[1:])[2]


def test_wide_tables_of_curves():
    x = np.array([0, 0.5, 1.5, 2])
    y = np.array([3 * x + 1, 2 - x])
    by_column = save("time;B;007\n" + "".join(f"{a};{b};{c}\n" for a, b, c in zip(x, *y, strict=True)) + "9;;-7\n")
    frame = result("fit", by_column, "--model", "m*time + c", "--each", "column")
    assert (frame.column.tolist(), frame.n_points.tolist()) == (["B", "007"], [4, 5])
    assert_allclose(frame[["m", "c"]], [(3, 1), (-1, 2)])
    assert "--each column" in refusal("fit", by_column, "--model", "m*time")
    assert "B could be a parameter" in refusal("fit", by_column, "--model", "B*time", "--each", "column")
    assert result("reduce", by_column, "--op", "nanmax").to_numpy().tolist() == [[9, 7, 2]]

    rows = [["id", *x], ["007", *y[0]], ["007", *y[1]]]
    by_row = save("".join(";".join(map(str, row)) + "\n" for row in rows).replace(".", ","))
    frame = result("fit", by_row, "--model", "m*x + c", "--each", "row")
    assert (frame.id.tolist(), frame.line.tolist()) == (["007", "007"], [2, 3])
    assert_allclose(frame[["m", "c"]], [(3, 1), (-1, 2)])
    assert "takes x from the header" in refusal("fit", save("0,1,2\n5,6,7\n"), "--model", "m*x", "--each", "row")


def test_wide_tables_of_circles():
    expected = mf.fit_circle(POINTS).params
    pd.DataFrame(np.hstack(list(POINTS)), columns=[f"{n}_{c}" for n in LABELS for c in "XY"]).to_csv(
        "t.csv", index=False
    )
    frame = result("circle", "t.csv", "--each", "column")
    assert frame.column.tolist() == LABELS
    assert_allclose(frame[["x0", "y0", "r"]], expected, rtol=1e-7)
    names = [f"{c}{k}" for c in "xy" for k in range(4)]
    pd.DataFrame(POINTS.transpose(0, 2, 1).reshape(3, 8), pd.Index(LABELS, name="id"), names).to_csv("t.csv")
    frame = result("circle", "t.csv", "--each", "row")
    assert frame.id.tolist() == LABELS
    assert_allclose(frame[["x0", "y0", "r"]], expected, rtol=1e-7)
    assert "--each" in refusal("circle", "t.csv")


def test_a_parameter_is_not_taken_for_a_column_in_another_case():
    save("X,A,Y\n1,7,2\n2,5,4\n")
    assert result("fit", "t.csv", "--model", "a*x").a.tolist() == [pytest.approx(2)]
    assert "Spell the predictors" in refusal("fit", save("T,A,Y\n1,7,2\n2,5,4\n"), "--model", "a*t + b")


def test_rows_are_kept_by_range():
    assert result("circle", save(CLEAN), "--keep", "x=1000:").x0.tolist() == [
        pytest.approx(mf.fit_circle(POINTS[2])["x0"])
    ]
    assert "runs from -7 to 1255.5" in refusal("circle", "t.csv", "--keep", "x=2000:3000")


def test_labels_stay_text_in_a_workbook_and_in_parquet():
    labels = ["#N/A", "007", "=1+1", "a\x1bb"]
    with open("t.csv", "w", newline="") as file:
        csv.writer(file).writerows([("id", "x", "y"), *((label, k, 2 * k) for label in labels for k in (1, 2))])
    for name in ("out.xlsx", "out.parquet"):
        assert run("fit", "t.csv", "--model", "a*x", "--by", "id", "-o", name) == (0, "", "")
    _, *rows = openpyxl.load_workbook("out.xlsx").active.rows
    assert [(row[0].value, row[0].data_type) for row in rows] == [
        (each.replace("\x1b", "\\x1b"), "s") for each in labels
    ]
    assert [row[1].value for row in rows] == pytest.approx([2] * 4)
    assert pd.read_parquet("out.parquet").id.tolist() == labels


def test_output_is_utf_8_in_any_locale():
    assert "Zürich" in output("circle", save(CLEAN), "--by", "id")


@pytest.mark.parametrize("marks", [",.", ";,", "¦."])
def test_more_columns_than_rows(marks):
    values = np.arange(120).reshape(3, 40) / 4
    rows = [[f"c{k}" for k in range(40)], *([f" {value} " for value in row] for row in values)]
    rows[2][5], values[1, 5] = "NA", np.nan
    text = "\n".join([f"sep={marks[0]}", *(marks[0].join(row).replace(".", marks[1]) for row in rows)])
    sums = result("reduce", save(text), "--op", "nansum")
    assert list(sums.columns) == rows[0]
    assert_allclose(sums.to_numpy(float)[0], np.nansum(values, 0))
