"""A file's rows and values are read correctly or refused, and all that is dropped is reported."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

import dynsift as ds
from dynsift._cli import main

FREE_TEXT = """
SCENARIO_A_EMISSIONS______________
RUN:      Scenario A (peak and decline), final release, 26 Nov. 2009
DATE:     26/11/2009 11:29:06
NOTE:     Starts in 2005; earlier data are for convenience.

1. FossilCO2  - Fossil and industrial (cement, flaring)
2. CH4 - Methane
5. - 11.

 &THISFILE_SPECIFICATIONS
 THISFILE_DATACOLUMNS    =           2,
 THISFILE_FIRSTYEAR      =        1765,
 THISFILE_LASTYEAR       =        2500,
 THISFILE_ANNUALSTEPS    =           1,
 /

"""
MESSY = (
    "Census\n# checked\nyear,N,P\n1990,5,NA\n1991,-9999,\n,,\n1992,7,1\n1992,9,3\nTotal,21,4\nSource: survey, 2020\n"
)


@pytest.fixture
def write_file(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "record.csv").write_text(text, encoding=encoding)
        return tmp_path / "record.csv"

    return write


def format_rows(values, separator=","):
    return f"year{separator}x\n" + "".join(f"{2000 + i}{separator}{value}\n" for i, value in enumerate(values))


@pytest.mark.parametrize(
    "fill_value",
    [
        "1.0000000e+20",
        "9.96921e+36",
        "-9999.9",
        "-32768",
        "-1e34",
        "1.00000002e20",
        "-3.4028235e38",
        "-9.99e8",
        "-9999.99",
        "-999999",
        "9999",
        "999.9",
        "99999",
        "32767",
        "-8888",
        "-999.25",
        "-2147483647",
    ],
)
def test_fill_values_are_not_data(write_file, fill_value):
    path = write_file(format_rows(fill_value if i in (3, 7, 8) else 40 - 0.7 * i for i in range(20)))
    assert ds.read(path)["x"].isna().to_numpy().nonzero()[0].tolist() == [3, 7, 8]
    assert ds.read(path, fill_values=False)["x"].notna().all()


@pytest.mark.parametrize(
    "values",
    [
        [120, 480, 850, 999],
        [1013.5, 999.9, 1004],
        [2.5e19, 7e19, 1e20],
        [1e9, 500, 20, 3],
        [1e18, 1e19, 1e20, 1e21],
        [-9999.9, -12000.5, -8000],
        [45, 80, 99.9, 99.9],
        [8192, 16384, 32768],
        [999, 999, 999],
    ],
)
def test_measurements_that_resemble_fill_values_are_data(write_file, values):
    assert ds.read(write_file(format_rows(values)))["x"].tolist() == pytest.approx(values)


@pytest.mark.parametrize("values", [[0, 999, 999, 0], [-60, -99.9, -55, -99.9], [0.5, -9.99, -1.5, 1.25, -9.99]])
def test_ambiguous_fill_values_are_refused(write_file, values):
    with pytest.raises(ValueError, match=r"line 3.*`missing`.*`fill_values`"):
        ds.read(write_file(format_rows(values)))


@pytest.mark.parametrize("flag", ["*", "**", " \N{DAGGER}", " (p)", "[1]"])
@pytest.mark.parametrize("header", ["year,N\n", ""])
def test_flagged_first_and_last_rows_are_read(write_file, flag, header):
    text = "1990*,5*\n1991*,8*\n1992,12\n1993,14\n1994*,21*\n* provisional\n".replace("*", flag)
    record = ds.read(write_file(header + text))
    assert record.iloc[:, 0].to_dict() == {1990: 5, 1991: 8, 1992: 12, 1993: 14, 1994: 21}


@pytest.mark.parametrize("row", ["1990p,5p", "~1990,~5", "c. 1990,5?", "start,5", "1990,5,a,b,c", "ca. 1990,few"])
@pytest.mark.parametrize("template", ["year,N\n{0}\n{0}\n1992,12\n1993,14\n", "year,N\n1982,12\n1983,14\n{0}\n"])
def test_malformed_first_and_last_rows_are_refused(write_file, row, template):
    with pytest.raises(ValueError, match=r"line [24]"):
        ds.read(write_file(template.format(row)))


@pytest.mark.parametrize(
    ("cells", "separator", "options", "expected"),
    [
        (["850", "990", "1.250", "1.480"], ";", {}, [850, 990, 1250, 1480]),
        (["850", "990", "1.000", "2.000"], ";", {}, [850, 990, 1000, 2000]),
        (["1.250", "1.250.000"], "\t", {}, [1250, 1250000]),
        (["1.250", "1.480"], ",", {"decimal": ","}, [1250, 1480]),
        (["1.250", "1.480"], ";", {"decimal": "."}, [1.25, 1.48]),
        (["1.250", "1.480"], ",", {}, [1.25, 1.48]),
        (["0.950", "1.480"], ";", {}, [0.95, 1.48]),
        (["100", "36.788", "13.534"], ",", {}, [100, 36.788, 13.534]),
        (["1", "1.105", "1.221"], ";", {}, [1, 1.105, 1.221]),
        (["850", "1 250", "1\N{NO-BREAK SPACE}480 000", "1'500"], ",", {}, [850, 1250, 1480000, 1500]),
        (["1.5D+03", "2.5D-01"], " ", {}, [1500, 0.25]),
        (["1.250"] * 301 + ["0,5"] + ["1.250"] * 300, ";", {}, [1250] * 301 + [0.5] + [1250] * 300),
    ],
)
def test_thousands_are_read_where_the_file_settles_them(write_file, cells, separator, options, expected):
    assert ds.read(write_file(format_rows(cells, separator)), **options)["x"].tolist() == expected


@pytest.mark.parametrize(
    ("cells", "separator"), [(["1.250", "1.480"], ";"), (["990", "1.251"], ";"), (["990", "1.250"], "\t")]
)
def test_ambiguous_thousands_are_refused(write_file, cells, separator):
    with pytest.raises(ValueError, match=r"thousands or a fraction.*`decimal`"):
        ds.read(write_file(format_rows(cells, separator)))


@pytest.mark.parametrize(
    ("name", "encoding"),
    [(name, "utf-8") for name in ("\u0394T", "\u03b418O", "\u6c34\u4f4d", "\u2030", "m\u00b3")]
    + [("\u0394T", "utf-8-sig"), ("\u0394T", "utf-16"), ("Gr\u00f6\u00dfe \u20ac", "cp1252")],
)
def test_text_is_decoded(write_file, name, encoding):
    assert list(ds.read(write_file(f"year,{name}\n1990,1.5\n1991,2.5\n1992,3\n", encoding))) == [name]


@pytest.mark.parametrize("note_count", [0, 400])
@pytest.mark.parametrize("row_count", [3, 300])
@pytest.mark.parametrize(("separator", "time"), [("     ", "YEARS"), (",", "v YEARS/GAS >"), ("   ", "v YEARS/GAS >")])
def test_magicc_table_under_free_text(write_file, note_count, row_count, separator, time):
    rows = [["COLUMN:", "1", "2"], ["UNITS:", "GtC/yr", "MtCH4/yr"], [time, "FossilCO2", "CH4"]]
    rows += [[str(1765 + i), f"{i / 4:.8E}", f"{2 * i:.8E}"] for i in range(row_count)]
    notes = "".join(f"Note {i}: see Smith et al., 2011; table {i} of 400\n" for i in range(note_count))
    record = ds.read(write_file(notes + FREE_TEXT + "".join(separator.join(row) + "\n" for row in rows)))
    assert record.index.tolist() == list(range(1765, 1765 + row_count))
    assert record.iloc[2].to_dict() == {"FossilCO2": 0.5, "CH4": 4}
    assert record.attrs["units"] == {"FossilCO2": "GtC/yr", "CH4": "MtCH4/yr"}


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("year,10m,20m\n", ["10m", "20m"]),
        ("Depths,,\nJahre,10,20\n", ["10", "20"]),
        ("52.1,4.3,12\nyear,a,b\n", ["a", "b"]),
        ('year,"a\n(mg/L)",b\n', ["a (mg/L)", "b"]),
        ("TOA5,station,logger\nTIMESTAMP,a,b\nTS,Volts,Deg C\n,Avg,Avg\n", ["a", "b"]),
        ("Counts from the north, in spring.\n", ["column_2", "column_3"]),
    ],
)
def test_names_are_found(write_file, header, names):
    record = ds.read(write_file(header + "1990,1,2\n1991,3,4\n"))
    assert record.to_dict("list") == dict(zip(names, [[1, 3], [2, 4]], strict=True))


def test_report_lists_skipped_rows_and_missing_values(write_file):
    report = ds.inspect_file(write_file(MESSY), repeats="mean")
    assert report.skipped_rows.to_numpy().tolist() == [
        [1, "above the table", "Census"],
        [2, "comment", "# checked"],
        [6, "no values", ",,"],
        [8, "merged into line 7", "1992,9,3"],
        [9, "below the table", "Total,21,4"],
        [10, "below the table", "Source: survey, 2020"],
    ]
    assert report.missing_values.to_numpy().tolist() == [[5, "N", "-9999"], [4, "P", "NA"], [5, "P", ""]]
    np.testing.assert_array_equal(report.record["N"], [5, np.nan, 8])
    assert str(pickle.loads(pickle.dumps(report))) == str(report)


def test_line_numbers_count_continuation_lines_and_repeated_headers(write_file):
    report = ds.inspect_file(write_file('t,x,note\n1,2,"two\nlines"\nt,x,note\n2,NA,ok\n'))
    assert report.skipped_rows[["line", "reason"]].to_numpy().tolist() == [[4, "repeated header"]]
    assert report.missing_values["line"].tolist() == [5]


def test_command_lists_skipped_rows_and_missing_values(write_file, capsys):
    arguments = ["read", str(write_file(MESSY)), "--repeats", "mean"]
    main(arguments)
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["9", "below", "the", "table", "Total,21,4"] in lines
    assert ["N", "-9999", "1", "5"] in lines
    main([*arguments, "--json"])
    output = json.loads(capsys.readouterr().out)
    assert output["rows"][0] == {"year": 1990, "N": 5, "P": None}
    assert [row["line"] for row in output["skipped_rows"]] == [1, 2, 6, 8, 9, 10]
    assert output["missing_values"][0] == {"line": 5, "column": "N", "text": "-9999"}


def test_report_accounts_for_every_line_of_a_published_file(shared_file):
    report = ds.inspect_file(shared_file("data/as_published/co2_mm_mlo.txt"))
    assert (len(report.record), len(report.skipped_rows)) == (719, 72)
    assert report.missing_values["text"].tolist() == ["-99.99"] * 7
    pd.testing.assert_frame_equal(report.record, ds.read(shared_file("data/as_published/co2_mm_mlo.txt")))


def test_trailing_spaces_do_not_split_an_experiment(write_file):
    assert len(ds.read(write_file("site,t,x\nnorth ,1,2\nnorth,2,3\n"), by="site")) == 1
