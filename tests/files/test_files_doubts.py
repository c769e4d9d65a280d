"""What can be read in two ways is refused or, where the plain reading may well be right, read with a note."""

import openpyxl
import pytest
from command import as_frame, refusal, run, save

pytestmark = pytest.mark.usefixtures("folder")


def table(text):
    return save(text.replace(" / ", "\n") + "\n")


def sheet(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save("t.xlsx")
    return "t.xlsx"


def sums_and_notes(text):
    code, out, err = run("reduce --op nansum", table(text))
    assert code == 0, err
    return pytest.approx(as_frame(out).iloc[0].tolist()), err


@pytest.mark.parametrize(
    "text",
    [
        "x;y / 1;600 / 2;800 / 3;1.000 / 4;1.200",
        "x;y / 1;600 / 2;800 / 3;1,000 / 4;1,200",
        "x;y / 1;-600 / 2;NA / 3;-1.013 / 4;-1.207",
        "x\ty / 1\t600 / 2\t800 / 3\t1.000 / 4\t1.200",
    ],
)
def test_marks_that_seem_to_stand_between_thousands_are_refused(text):
    for command in ("reduce", "circle", "fit --model a*x", "fit --model a*x --keep x=3:"):
        assert "line 4, column 'y'" in (message := refusal(command, table(text)))
        assert "or thousands" in message
    assert run("reduce -c x t.csv")[::2] == (0, "")


def test_thousands_in_the_header_of_a_wide_table():
    assert "or thousands" in refusal("fit --model a*x --each row", table("id;600;800;1.000 / A1;3;4;5"))
    assert as_frame(run("fit --model a*x --each row", table("id;500;1.000 / A1;0,5;1"))[1]).a[0] == pytest.approx(1e-3)


def test_thousands_as_text_in_a_workbook():
    assert "or thousands" in refusal("reduce", sheet(["y"], [600], ["1.200"]))
    assert run("reduce", sheet(["y"], [600], [1.125])) == (0, "y\n601.125\n", "")


@pytest.mark.parametrize(
    ("text", "total", "is_noted"),
    [
        ("x,y / 1,1.125 / 2,100", 101.125, True),
        ("x,y / 1,1.250 / 2,2", 3.25, True),
        ("x;y / 1;1.200 / 2;1.400", 2.6, True),
        ("x,y / 1,1.200 / 2,1.400", 2.6, False),
        ("x,y / 1,1.125 / 2,2", 3.125, False),
        ("x,y / 1,0 / 2,1.200", 1.2, False),
        ("x;y / 1;1,200 / 2;1,400", 2.6, False),
        ("x;y / 1;600 / 2;1.2000", 601.2, False),
        ("x;y / 1;6000 / 2;1.200", 6001.2, False),
        ("x;y / 0.5;600 / 2.5;1.200", 601.2, False),
        ("x;y / 0,5;600 / 2,5;1.200", 1800, False),
    ],
)
def test_three_decimals_stay_decimals(text, total, is_noted):
    sums, notes = sums_and_notes(text)
    assert (sums, notes.count("for a decimal mark")) == ([3, total], is_noted)


def test_a_name_with_a_blank_between_blanks():
    sums, notes = sums_and_notes("x pos   y / 1  3  7 / 2  5  7")
    assert (sums, "took 'x pos' for two columns' names" in notes) == ([3, 8, 14], True)
    assert "Quote names that hold blanks" in refusal("reduce", table("x pos   y / 1  3 / 2  5"))
    for clean in ('"x pos"   y  z', "x pos y", "x   pos   y", "x pos  y"):
        assert sums_and_notes(clean + " / 1   3  7 / 2   5  7") == ([3, 8, 14], "")


@pytest.mark.parametrize("last", [" / 6,15", ", / 6,15", ", / ,15", ", / 6,15 / 2,5"])
def test_totals_without_a_label_after_an_empty_row_are_refused(last):
    for command in ("reduce", "fit --model a*x"):
        assert "line 6 holds the totals" in refusal(command, table("x,y / 1,3 / 2,5 / 3,7 / " + last))


def test_totals_without_a_label_in_a_workbook():
    assert "line 6 holds the totals" in refusal("reduce", sheet(["x", "y"], [1, 3], [2, 5], [3, 7], [], [6, 15]))


@pytest.mark.parametrize(
    ("last", "expected", "note"),
    [("6,15", [12, 30], "line 5 for data, though it holds"), (" / 2,5", [8, 20], "line 6 for data, though it stands")],
)
def test_other_last_rows_that_may_be_summaries_are_pointed_out(last, expected, note):
    sums, notes = sums_and_notes("x,y / 1,3 / 2,5 / 3,7 / " + last)
    assert (sums, note in notes) == (expected, True)


@pytest.mark.parametrize("text", ["x,y / 1,3 / 2,5 / 3,7 / 6,9", "x,y /  / 1,3 /  / 2,5 /  / 3,7 /  / 6,9"])
def test_an_ordinary_last_row_gets_no_note(text):
    assert sums_and_notes(text) == ([12, 24], "")


@pytest.mark.parametrize(
    ("text", "expected", "is_noted"),
    [
        ("0,1 / 1,30 / 2,50", [3, 81], True),
        ("0,1,2,3 / 1,0,1,1 / 0,0,1,0", [1, 1, 4, 4], True),
        ("0 / 1.5 / 2.5", [4], True),
        ("0 / 0.5 / 2", [2.5], False),
        ("0.0,1.0 / 1,30 / 2,50", [3, 81], False),
        ("x,y / 0,1 / 1,30 / 2,50", [3, 81], False),
    ],
)
def test_a_first_row_that_may_number_the_columns_is_pointed_out(text, expected, is_noted):
    sums, notes = sums_and_notes(text)
    assert (sums, "took line 1 for data" in notes) == (expected, is_noted)


@pytest.mark.parametrize("first", ["3 2", "2 3"])
def test_the_shape_above_two_columns_is_refused(first):
    rows = " / 1 3 / 2 5 / 3 7"
    assert "line 1 could be data or the count of the rows and columns" in refusal("reduce", table(first + rows))
    assert sums_and_notes("x y / 3 2" + rows) == ([9, 17], "")
    assert sums_and_notes("4 2" + rows) == ([10, 17], "")


@pytest.mark.parametrize(
    ("record", "rows", "cause"),
    [
        ("##YFACTOR=0.001", "1, 3000 / 2, 5000", "scaled"),
        ("##XFactor= 2.5E-1 $$ nm", "1 3 / 2 5", "scaled"),
        ("##FACTOR= 1, 0.5", "1 3 / 2 5", "scaled"),
        ("##XYDATA=(X++(Y..Y))", "1 3 5 / 3 7 9", "packed"),
    ],
)
def test_jcamp_that_needs_decoding_is_refused(record, rows, cause):
    message = refusal("reduce", table(f"##TITLE=a / {record} / {rows} / ##END="))
    assert f"line 2, {record}, says that the numbers are {cause}" in message


def test_jcamp_with_plain_points_is_read():
    text = "##TITLE=a / ##XFACTOR=1.0 / ##YFACTOR= 1.000E+00 $$ none / ##XYDATA=(X++(Y..Y)) / 1 3 / 2 5 / ##END="
    assert sums_and_notes(text)[0] == [3, 8]


@pytest.mark.parametrize(("name", "shown"), [("", "column 2"), ("about 5", "about 5")])
def test_a_column_without_an_x_in_a_wide_table_holds_no_points(name, shown):
    _, out, err = run("fit --model a*x --each row", table(f"well,{name},10,20,30 / A1,0.5,1,2,3 / A2,1,2,4,6"))
    assert as_frame(out).a.tolist() == pytest.approx([0.1, 0.2])
    assert f"took {shown!r} for labels" in err


def test_the_index_that_pandas_saves_is_no_point_of_a_wide_table():
    _, out, err = run("fit --model a*x --each row", table(",10,20,30 / 0,1,2,3 / 1,2,4,6"))
    assert (as_frame(out).a.tolist(), "for labels" in err) == (pytest.approx([0.1, 0.2]), False)
