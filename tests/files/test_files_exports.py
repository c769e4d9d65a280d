"""What instruments export is read as it stands, or with the option that the refusal names."""

import datetime
import re
import zipfile

import nibabel
import numpy as np
import openpyxl
import pandas as pd
import pytest
import typer
from command import refusal, result, run, save
from numpy.testing import assert_allclose
from scipy.io import netcdf_file

from manyfit._cli import app
from manyfit._files.arrays import read_array
from manyfit._files.dialect import Dialect
from manyfit._files.reading import read_table

pytestmark = pytest.mark.usefixtures("folder")

PROSE = "A study of 14 samples\nStart 1   500   250   3\nSum of squares: 1.2\n\nModel: y = b1*x + e\n"


def typed(text):
    """A slash between blanks ends a line."""
    return save(text.replace(" / ", "\n") + "\n")


def sums(file, options=""):
    return result("reduce --op nansum " + options, file).iloc[0].to_dict()


def sheet(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save("t.xlsx")
    return "t.xlsx"


def test_every_command_that_reads_a_table_has_the_options():
    top = typer.main.get_command(app).commands
    commands = [each for command in top.values() for each in getattr(command, "commands", {"": command}).values()]
    readers = [each for each in commands if "file" in [param.name for param in each.params]]
    assert len(readers) == 8
    for command in readers:
        assert {f"--{name}" for name in Dialect._fields} <= {flag for each in command.params for flag in each.opts}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("t\tv / 1\t2 / 3\t4 / >>>End<<<", {"t": 4, "v": 6}),
        ("t v / 1 2 / 3 4 / >>>>>End Processed Spectral Data<<<<<", {"t": 4, "v": 6}),
        ("v / 1 / 2 / [EndOfFile]", {"v": 3}),
        ("id,v / start,1 / end,2", {"v": 3}),
        ("x-axis,1,2 / second,Volt,Volt / 1,2,3 / 4,5,7", {"x-axis": 5, "1": 7, "2": 10}),
        ("X,CH1,CH2 / Second,Volt,Volt / 1,2,3 / 4,5,7", {"X": 5, "CH1": 7, "CH2": 10}),
        ("time;speed / s;m/s / 1;2,5 / 3;4", {"time": 4, "speed": 6.5}),
        ("t,F,e / sec,kgf,mm/mm / 1,2,3 / 4,5,7", {"t": 5, "F": 7, "e": 10}),
        ("Wavelength,Abs / nm,mAU / 400,2 / 410,5", {"Wavelength": 810, "Abs": 7}),
        ("t,overflow / 1,2 / 3,4", {"t": 4, "overflow": 6}),
        ("Gain,5 / s,V / 1,2 / 3,4", {"s": 4, "V": 6}),
        ("! 8/8/2012 / # GHZ S RI R 50 / !f re / 1 2 ! first / ! a remark / 3 4", {"f": 4, "re": 6}),
        ("id,v / !a,1 / b!,2", {"v": 3}),
        ("Device\0\0\0\0\0\0 / Serial 7\0\0\0 / t,v / 1,2 / 3,4 / \0\0\0", {"t": 4, "v": 6}),
        ("stamp,v / 10:00:00,1 / 10:00:01,2", {"v": 3}),
    ],
)
def test_what_is_plain_needs_no_option(text, expected):
    assert sums(typed(text)) == expected


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("well,400,410 / A1,0.5,1 / A2,0.25,2", "--header 1", {"400": 0.75, "410": 3}),
        ("well,400,410 / A1,0.5,1 / A2,0.25,2", "--header 0", {"2": 400.75, "3": 413}),
        ("3 2 / 1 3 / 2 5 / 3 7", "--header 0", {"1": 9, "2": 17}),
        ("3 2 / 1 3 / 2 5 / 3 7", "--lines 2:", {"1": 6, "2": 15}),
        (PROSE + "Data:  y  x / 1 2 / 3 4", "--lines 7:8", {"y": 4, "x": 6}),
        ("t,v / 1,2 / 3,4 / 5,6 / Peaks found,2,at,7", "--lines 2:4", {"t": 9, "v": 12}),
        ("x y / 1 2 / 2 4 /  /  / 1 3 / 2 6", "--lines :3", {"x": 3, "y": 6}),
        ("x y / 1 2 / 2 4 /  /  / 1 3 / 2 6", "--lines :7", {"x": 6, "y": 15}),
        ("name,v / a,1 / b,2 / Total,7", "--lines :4", {"v": 10}),
        ("t,v / 1,Overflow / 2,4 / 3,5", "--missing Overflow", {"t": 6, "v": 9}),
        ("t,v / 1,Overflow / 2,Overflow / 3,5", "--missing Overflow", {"t": 6, "v": 5}),
        ("id,v / a,Overflow / b,4 / c,5", "--missing Overflow", {"v": 9}),
        ("t\tv / 1\t1,234 / 2\t1", "--decimal comma", {"t": 3, "v": 2.234}),
        ("t\tv / 1\t1,234 / 2\t1", "--decimal point", {"t": 3, "v": 1235}),
        ("t;v / 1;600 / 2;1.200", "--decimal comma", {"t": 3, "v": 1800}),
        ("time~volts / 1.5~2.25 / 2.5~3.75", "--separator ~", {"time": 4, "volts": 6}),
    ],
)
def test_a_refusal_names_the_option_that_helps(text, options, expected):
    assert options.split()[0] in refusal("reduce", typed(text))
    assert sums("t.csv", options) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (PROSE + "Data:  y  x / 1 2 / 3 4", "--header 6", {"y": 4, "x": 6}),
        ("y,x / s,V / 1,2 / 3,4 / 5,6 / 7,8", "--lines 4:5", {"y": 8, "x": 10}),
        ("id,v / a,1 / b,NA / c,2 / d,4", "--lines 4:", {"v": 6}),
        ("y,x / 1,2 / 3,4 / 5,6", "--lines 1:3", {"y": 4, "x": 6}),
        ("y,x / 1,2 / 3,4 / 5,6", "--lines 3: --header 0", {"1": 8, "2": 10}),
        ("t,v / any,thing / 0,1 / 3,4", "--header 1 --lines 3:", {"t": 3, "v": 5}),
        ("# t,v / 1,2 / 3,4", "--header 1", {"t": 4, "v": 6}),
        ("v / 1,5 / 2,25", "--decimal ,", {"v": 3.75}),
        ('t,v / 1,"1,500" / 2,"2,250"', "--decimal ,", {"t": 3, "v": 3.75}),
        ("id,u,v / A1,OVER,over / A2,OVER,1 / A3,2,-999.0", "--missing OVER --missing -999", {"u": 2, "v": 1}),
        ("t;v / 1,5;-9,90 / 2;3", "--missing -9,9", {"t": 3.5, "v": 3}),
        ("my t\tv / 1\t2 / 3\t4", "--separator tab", {"my t": 4, "v": 6}),
    ],
)
def test_options(text, options, expected):
    assert sums(typed(text), options) == expected


@pytest.mark.parametrize(("encoding", "name"), [("cp1251", "время"), ("shift_jis", "時間"), ("utf-8-sig", "t")])
def test_a_named_encoding(encoding, name):
    assert sums(save(f"{name},v\n1,2\n".encode(encoding)), "--encoding " + encoding.removesuffix("-sig"))[name] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--header 9", "only 4"),
        ("--header 2", "line 2, which is empty"),
        ("--header 3 --lines :3", "no rows below"),
        ("--header one", "--header is 'one'"),
        ("--lines 4:3", "--lines is '4:3'"),
        ("--lines 0:", "count from 1"),
        ("--lines 3", "write it as"),
        ("--separator ab", "--separator is 'ab'"),
        ("--decimal ;", "point or comma"),
        ("--encoding rot13", "not known"),
        ("--encoding ascii", "Name another --encoding"),
    ],
)
def test_options_that_cannot_be_followed(options, message):
    assert message in refusal("reduce " + options, typed("µ,v /  / 1,2 / 3,4"))


def test_options_that_a_file_has_no_use_for():
    np.save("a.npy", np.ones((4, 2)))
    for command in ("reduce", "circle", "shape line", "fit --model a*x", "rbm train"):
        assert "--missing has no use with a.npy" in refusal(command, "a.npy", "--missing", "-999")
    assert "--encoding has no use" in refusal("reduce --encoding cp1251", sheet(["v"], [1]))
    pd.DataFrame({"v": np.float32([1, -999.9])}).to_parquet("t.parquet")
    assert "--lines has no use" in refusal("reduce t.parquet --lines 1:1")
    assert sums("t.parquet", "--missing -999.9") == {"v": 1}


def test_a_decimal_comma_leaves_the_numbers_of_a_workbook_alone():
    assert sums(sheet(["v"], [1.125], ["2,5"]), "--decimal comma") == {"v": 3.625}


def test_units_that_are_not_known_get_the_options_that_skip_them():
    file = typed("depth,speed / fathom,knot / 1,2 / 3,4")
    assert "pass --header 1 --lines 3:" in run("reduce", file)[2]
    assert "--lines 3: (if this line holds units)" in refusal("reduce --header 1", file)
    assert sums(file, "--header 1 --lines 3:") == {"depth": 4, "speed": 6}


def test_a_summary_within_the_named_lines_is_pointed_out():
    assert "but --lines includes it" in run("reduce --lines :4", typed("name,v / a,1 / b,2 / Total,7"))[2]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Time,OD / 00:00:00,1 / 00:10:00,7 / 25:00:00.5,901.005", ""),
        ("Time,OD / 00:00:00,1 / 00:10:00,7 / 0:20:00,13", "--each column"),
        ("Time,T,OD / 00:00:00,37,1 / 00:10:00,37,7 / 0:20:00,37,13", "--x Time --y OD"),
        ("well,0:00:00,0:10:00,0:20:00 / A1,1,7,13", "--each row"),
    ],
)
def test_clock_times_are_seconds(text, options):
    assert_allclose(result("fit --model a*x+b " + options, typed(text))[["a", "b"]], [(0.01, 1)])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,A / 23:50:00,1 / 23:59:00,2 / 00:08:00,3", "line 4, column 't': '00:08:00' seems to lie on the next day"),
        ("t,A / 00:10,1 / 00:20,2", "hours and minutes, or minutes and seconds"),
        ("t,A / 00:10:00,1 / 7,2", "is not a clock time"),
    ],
)
def test_clock_times_that_are_open_to_doubt(text, message):
    assert message in refusal("fit --model a*t", typed(text))


def test_no_well_is_taken_for_x_beside_clock_times():
    assert "--x" in refusal("fit --model a*x --each column", typed("Time,A1,A2 / 0:00:00,1,2 / 0:10:00,3,4"))


def test_a_plate_readers_workbook():
    times = datetime.time(0, 10), datetime.timedelta(hours=25), datetime.datetime(1900, 1, 2, 2)
    rows = [[None, time, seconds / 100, "OVRFLW"] for time, seconds in zip(times, (600, 90_000, 180_000), strict=True)]
    rows[0][3], rows[1][3] = 12, 1800
    settings = [["Software Version", "3.11"], ["Plate", 1], ["Read", "Absorbance"], [None, "Wavelengths: 600"], []]
    book = openpyxl.load_workbook(sheet(*settings, [None, "Time", "A1", "A2"], *rows, [], ["Results"], [None, "A", 7]))
    book.active["B9"].number_format = "h:mm:ss"
    book.save("t.xlsx")
    frame = result("fit t.xlsx --model a*Time --each column --lines 6:9 --missing OVRFLW")
    assert frame.column.tolist() == ["A1", "A2"]
    assert_allclose(frame.a, [0.01, 0.02])


@pytest.mark.parametrize("version", [1, 2])
def test_netcdf_3(version):
    with netcdf_file("a.nc", "w", version=version) as file:
        for name, length in (("time", None), ("lat", 1), ("lon", 2)):
            file.createDimension(name, length)
        file.createVariable("lat", "f", ("lat",))[:] = 50
        heat = file.createVariable("heat", "h", ("time", "lat", "lon"))
        heat[:] = [[[2, 4]], [[6, -1]]]
        heat.scale_factor, heat._FillValue = 0.5, np.int16(-1)
    found = read_array("a.nc:heat")
    assert found.series_axis == 0
    assert_allclose(found.values, [[[1, 2]], [[3, np.nan]]])
    assert result("reduce a.nc:lat")["sum"].tolist() == [50]
    assert "Name one of" in refusal("reduce a.nc")


def test_the_regressions_of_nist_are_read_as_their_refusals_say(reference_data):
    paths = sorted(reference_data.glob("nist_strd/*.dat"))
    assert paths
    for path in paths:
        with pytest.raises(ValueError, match=r"--lines \d+:\d+") as refused:
            read_table(path)
        lines = tuple(map(int, re.search(r"--lines (\d+):(\d+)", str(refused.value)).groups()))
        for dialect in (Dialect(lines=lines), Dialect(header=60)):
            table = read_table(path, dialect)
            assert table.names[0] == "y"
            assert table.matrix(table.names).tolist() == np.loadtxt(path, skiprows=60).tolist()


def test_a_touchstone_sweep(reference_data):
    table = read_table(path := reference_data / "resonator" / "S21testdata.s2p")
    assert table.matrix(["S21RE", "S21IM"]).tolist() == np.loadtxt(path, comments=("!", "#"))[:, 3:5].tolist()


def test_a_hidden_sheet_is_read_only_by_name():
    book = openpyxl.load_workbook(sheet(["v"], [99]))
    book.create_sheet("data").append([7])
    book.active.sheet_state, book.active = "hidden", 1
    book.save("t.xlsx")
    assert (sums("t.xlsx"), sums("t.xlsx:Sheet")) == ({"1": 7}, {"v": 99})


@pytest.mark.parametrize(
    ("cell", "note"),
    [
        ('<c r="B3"><f>B2*2</f></c>', "no value was saved with the formula in 'B3'"),
        ('<c r="B3"><f>B2*2</f><v>0</v></c>', "every formula, from B3 on, was saved as 0"),
        ('<c r="B3"><f>B2*2</f><v>4</v></c>', None),
        ('<c r="B3" t="str"><f>""</f><v></v></c>', None),
    ],
)
def test_a_formula_that_was_never_calculated_is_pointed_out(cell, note):
    with zipfile.ZipFile(sheet(["t", "v"], [1, 2], [2, "=B2*2"])) as old, zipfile.ZipFile("u.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub('<c r="B3".*?</c>', cell, old.read(name).decode()))
    code, _, err = run("reduce u.xlsx --op nansum")
    assert code == 0
    assert note in err if note else not err


def test_a_nifti_file_with_an_invalid_unit_of_time():
    image = nibabel.Nifti1Image(np.ones((2, 2, 2, 3)), np.eye(4))
    image.header["xyzt_units"] = 56 + 2
    nibabel.save(image, "a.nii")
    assert run("reduce a.nii --axis 3 -o b.nii")[0] == 0
    assert nibabel.load("b.nii").header.get_xyzt_units() == ("mm", "unknown")
