"""A file's time column is found and parsed correctly, or the file is refused with the cause."""

from datetime import timedelta

import openpyxl
import pandas as pd
import pytest

import dynsift as ds


@pytest.fixture
def read_text(tmp_path):
    def read(text, **options):
        (tmp_path / "record.csv").write_text(text, encoding="utf-8")
        return ds.read(tmp_path / "record.csv", **options)

    return read


@pytest.mark.parametrize(
    ("pattern", "spacing"),
    [
        ("%Y%m%d%H%M", "30min"),
        ("%Y%m%d%H", "1h"),
        ("%Y%j", "5D"),
        ("%Y%m%d%H%M%S", "4001s"),
        ("%Y%m%dT%H%M%S", "4001s"),
        ("%Y%m%d %H:%M", "30min"),
        ("%Y%m", "MS"),
        ("%Y.%m", "MS"),
        ("%YM%m", "MS"),
        ("%m/%Y", "MS"),
        ("%G-W%V", "W-MON"),
    ],
)
def test_packed_timestamps_are_dates(read_text, pattern, spacing):
    times = pd.date_range("2020-12-30", periods=100, freq=spacing)
    record = read_text("TIMESTAMP,x\n" + "".join(f"{t:{pattern}},{i}\n" for i, t in enumerate(times)))
    assert list(record.index) == list(times)


@pytest.mark.parametrize("pattern", ["%y%m%d", "%d%m%Y", "%m%d%Y", "%d%m%y"])
def test_packed_dates_in_other_orders(read_text, pattern):
    times = pd.date_range("1998-11-20", periods=60, freq="3D")
    assert list(read_text("date,x\n" + "".join(f"{t:{pattern}},1\n" for t in times)).index) == list(times)


@pytest.mark.parametrize(
    ("header", "first", "step"),
    [("timestamp", 1_800_000_000, 60), ("time", 2_451_545, 1), ("time (ms)", 200_001, 1), ("date", 729_461, 1)],
)
def test_large_times_that_are_not_dates_stay_numbers(read_text, header, first, step):
    expected = [first + step * i for i in range(12)]
    assert read_text(f"{header},x\n" + "".join(f"{t},1\n" for t in expected)).index.tolist() == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("year,month,x\n2001,12,1.5\n2002,1,2.5\n2003,6,2.0\n", ["2001-12", "2002-01", "2003-06"]),
        ("Month,Year,x\nDec,1601,1\nJanuary,1602,2\n", ["1601-12", "1602-01"]),
        (
            "year,month,day,hour,x\n2001,1,1,0,1.5\n2001,1,1,6,2.5\n2001,1,1,12,2.0\n",
            ["2001-01-01", "2001-01-01 06:00", "2001-01-01 12:00"],
        ),
        ("day,month,year,x\n31,12,2001,1\n2,1,2002,2\n", ["2001-12-31", "2002-01-02"]),
        ("YEAR,MO,DY,HR,x\n2001,1,1,23,1\n2001,1,1,24,2\n", ["2001-01-01 23:00", "2001-01-02"]),
        (
            "#YY MM DD hh mm x\n#yr mo dy hr mn m/s\n2020 01 31 23 50 1\n2020 02 01 00 20 2\n",
            ["2020-01-31 23:50", "2020-02-01 00:20"],
        ),
        ("Year,DoY,Hour,x\n2000,366,0.5,1\n2000,366,1,2\n", ["2000-12-31 00:30", "2000-12-31 01:00"]),
        ("year,month,day,time,x\n2001,1,1,06:30,1\n2001,1,2,07:00,2\n", ["2001-01-01 06:30", "2001-01-02 07:00"]),
        ("date,hour,x\n2001-01-01,18,1\n2001-01-02,6,2\n", ["2001-01-01 18:00", "2001-01-02 06:00"]),
        ("hour,date,x\n6,2001-01-01,1\n18,2001-01-05,2\n", ["2001-01-01 06:00", "2001-01-05 18:00"]),
        ("YYYYMMDD,HH,x\n20010101,23,1\n20010101,24,2\n", ["2001-01-01 23:00", "2001-01-02"]),
        ("date,time,x\n20010101,30,1\n20010101,2330,2\n", ["2001-01-01 00:30", "2001-01-01 23:30"]),
        ("time,x,date\n23:00,1,2001-01-01\n01:00,2,2001-01-02\n", ["2001-01-01 23:00", "2001-01-02 01:00"]),
        ("year,date,x\n2001,2001-03-01,1\n2001,2001-04-01,2\n", ["2001-03", "2001-04"]),
        ("day,when,x\n31,2001-03-31,1\n1,2001-04-01,2\n", ["2001-03-31", "2001-04-01"]),
        ("1,1.5,2020-05-01\n2,2.5,2020-05-03\n3,3.5,2020-06-20\n", ["2020-05-01", "2020-05-03", "2020-06-20"]),
        ("7.5 20200501\n2.5 20200503\n", ["2020-05-01", "2020-05-03"]),
        ("date,x\n12.2019,1\n01.2020,2\n", ["2019-12", "2020-01"]),
        ("date,hour,x\n2020-01-01,0,1\n2020-01-02,24,1\n2020-01-03,48,2\n", ["2020-01-01", "2020-01-02", "2020-01-03"]),
        ("quarter,x\n2001Q4,1\n2002Q1,2\n", ["2001-10", "2002-01"]),
        ("month,x\n2001-01,1\n2001-02,2\n2001-03,3\n", ["2001-01", "2001-02", "2001-03"]),
        ("date,x\n2001-01-01*,1\n2001-02-01,2\n", ["2001-01", "2001-02"]),
    ],
)
def test_dates_are_assembled_from_their_columns(read_text, text, expected):
    assert list(read_text(text).index) == [pd.Timestamp(date) for date in expected]


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("id,sampled,N\n1,2020-05-01,10\n2,2020-05-03,14\n", "sampled", list(pd.to_datetime(["20200501", "20200503"]))),
        ("No.,census,N\n1,1950,10\n2,1953,14\n3,1961,9\n", "census", [1950, 1953, 1961]),
        ("id,elapsed_h,N\n1,0,10\n2,0.5,14\n4,3,9\n", "elapsed_h", [0, 0.5, 3]),
        (",days_since_start,N\n0,0,10\n1,2,14\n2,7,9\n", "days_since_start", [0, 2, 7]),
        ("sample,u,y\n1,5,3\n2,1,4\n3,2,1\n", "sample", [1, 2, 3]),
        ("day,date,N\n1,2020-05-01,10\n3,2020-05-03,14\n", "day", [1, 3]),
        ("day,hour,N\n0,0,1\n0,12,2\n1,6,3\n", "day", [0, 0.5, 1.25]),
        ("day,hour,N\n0,0,1\n1,24,2\n2,48,3\n", "day", [0, 1, 2]),
        ("year,doy,temperature\n2001,101,9\n2002,97,10\n", "year", [2001, 2002]),
        ("year,mm,x\n2001,11,9\n2002,7,10\n", "year", [2001, 2002]),
    ],
)
def test_time_column_is_chosen(read_text, text, name, expected):
    record = read_text(text)
    assert (record.index.name, record.index.tolist()) == (name, expected)


@pytest.mark.parametrize("label", ["{0}-{2:02d}", "{0}/{2:02d}", "{0}/{1}", "{0}\N{EN DASH}{1}"])
@pytest.mark.parametrize("years", [range(2001, 2009), range(1997, 2015)])
def test_season_labels_are_years(read_text, label, years):
    rows = "".join(f"{label.format(year, year + 1, (year + 1) % 100)},{year - 1991}\n" for year in years)
    assert read_text("season,N\n" + rows).index.tolist() == list(years)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,age,N\n1,0,10\n2,3,8\n3,4,9\n", "which column.*'id', 'age'"),
        ("1,1950,10\n2,1953,8\n3,1961,9\n", "which column"),
        ("id,hatched,died\n1,2020-05-01,2020-06-01\n2,2020-05-03,2020-06-05\n", "which column"),
        ("date,x\n20200228,1\n20200229,2\n20201301,3\n20200302,4\n", "line 4.*20201301"),
        ("year,month,day,x\n2001,2,28,1\n2001,2,30,2\n2001,3,1,3\n", "line 3.*not a time"),
        ("season,x\n2001-02,1\n2002-03,2\n2003-03,3\n2004-05,4\n", "line 4.*2003-03"),
        ("year,x\n2001,1\n-9999,2\n2003,3\n", "line 3.*-9999"),
        ("month,day,x\n1,30,1\n2,2,2\n3,5,1\n", "parts of one time"),
        ("census,days,x\n1990,90,1\n1991,70,2\n1992,85,1\n", "which column"),
        ("time,x\n23:50,1\n00:10,2\n", "midnight"),
        ("date,x\n2020-01-01 00:00,1\n2020-01-01 03:00+02:00,2\n", "line 3"),
    ],
)
def test_ambiguous_or_invalid_times_are_refused(read_text, text, message):
    with pytest.raises(ValueError, match=message):
        read_text(text)


def test_clock_restarts_in_each_experiment(read_text):
    records = read_text("run,time,x\na,0:00,1\na,0:30,2\nb,0:00,3\nb,0:45,4\n", by="run")
    assert [record.index[-1].total_seconds() for record in records] == [1800, 2700]


@pytest.mark.parametrize("number_format", ["[h]:mm:ss", "[h]:mm", "h:mm"])
def test_workbook_durations_exceed_24_hours(tmp_path, number_format):
    book, hours = openpyxl.Workbook(), [0, 12, 23.5, 24, 36.25, 100, 2400]
    book.active.append(["elapsed", "od"])
    for row, hour in enumerate(hours, 2):
        book.active.append([hour / 24, 1.251 if row % 2 else 990])
        book.active.cell(row, 1).number_format = number_format
    book.save(tmp_path / "growth.xlsx")
    record = ds.read(tmp_path / "growth.xlsx")
    assert record.index.tolist() == [timedelta(hours=hour) for hour in hours]
    assert set(record["od"]) == {1.251, 990}


def test_durations_written_by_pandas(read_text):
    expected = pd.DataFrame({"x": [1, 2, 3]}, pd.to_timedelta([0, 23, 49.5], unit="h").rename("time"))
    assert read_text(expected.to_csv()).index.tolist() == expected.index.tolist()
