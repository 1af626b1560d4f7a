import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from embedjit import Corpus, EmbedjitError

EVENTS = {"item": "item", "group": "user", "order": "time"}
CSV = "user,item,time\nu1,007,10\nu2,9223372036854775809,1\nu1,7,9\nu2,café,2\n"
EXPECTED = [["7", "007"], ["9223372036854775809", "café"]]


def read(folder, content, name="events.csv", **options):
    (folder / name).write_bytes(content.encode(options.get("encoding", "utf-8")))
    return list(Corpus.from_table(folder / name, **options or EVENTS))


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace(",", ";"),
        CSV.replace(",", "\t"),
        CSV.replace(",", ", "),
        CSV.replace("\n", ",,\n") + ",,,,\n",
        CSV.replace("\n", "\n\n") + "  \n",
        "Export of clicks, March\n\n" + CSV,
        "sep=;\n" + CSV.replace(",", ";"),
        CSV.replace("é", "e\u0301").rstrip(),
        '"' + CSV.rstrip().replace(",", '","').replace("\n", '"\n"') + '"',
    ],
)
def test_csv_as_people_save_it(content, tmp_path):
    assert read(tmp_path, content) == EXPECTED


def test_json_lines_and_other_encodings(tmp_path):
    assert read(tmp_path, CSV, encoding="utf-16", **EVENTS) == EXPECTED
    rows = [{"user": 1, "item": 2**63 + n, "time": -n, "other": n or "mixed"} for n in range(2)]
    assert read(tmp_path, "\n".join(map(json.dumps, rows)), "a.jsonl") == [[str(2**63 + 1), str(2**63)]]


@pytest.mark.parametrize(
    ("early", "late"),
    [
        ("9", "10"),
        ("9.5", "10"),
        ("2020-01-31", "2020-02-01 08:00"),
        ("2020-01-01T10:00:00+05:00", "2020-01-01T06:00:00Z"),
        ("31/01/2020", "01/02/2020"),
        ("12/31/2019 9:05 PM", "1/1/2020 10:00 AM"),
        ("31.12.2019 23:00", "01.01.2020 01:00"),
        ("9 Mar 2020", "10 Apr 2020"),
        ("2020/9/30", "2020/10/1"),
    ],
)
def test_times_sort_as_times(early, late, tmp_path):
    assert read(tmp_path, f"user,item,time\nu,b,{late}\nu,a,{early}\n") == [["a", "b"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("user,item,time\nu,a,01/02/2020\nu,b,02/01/2020\n", "ambiguous.*--time-format"),
        ("user,item,time\nu,a,yesterday\n", "'yesterday'"),
        ("user,item,time\nu,a,1\nu,b,\n", "1 rows have no 'time'"),
        ("user,product,time\nu,a,1\n", "no column 'item'.*'user', 'product', 'time'"),
        ("user,item,item,time\nu,a,b,1\n", "more than one"),
        ('user,item,time\nu,"a,1\nu,"b,2\n', "line 2"),
        ("user,item,time\nu,a,b,1\n", "Expected 3 columns, got 4"),
    ],
)
def test_an_unclear_table_says_why(content, message, tmp_path):
    with pytest.raises(EmbedjitError, match=message):
        read(tmp_path, content)


def test_a_time_format_settles_ambiguous_dates(tmp_path):
    content = "user,item,time\nu,a,01/02/2020\nu,b,02/01/2020\n"
    assert read(tmp_path, content, time_format="%d/%m/%Y", **EVENTS) == [["b", "a"]]


@given(
    st.lists(
        st.tuples(
            st.integers(0, 3), st.integers(-(2**63), 2**63 - 1), st.integers(-2, 2) | st.integers(-(2**63), 2**63 - 1)
        ),
        min_size=1,
    )
)
def test_events_equal_pandas_group_by(rows):
    frame = pd.DataFrame(rows, columns=["user", "item", "time"])
    lists = frame.sort_values("time", kind="stable").groupby("user")["item"].agg(list)
    for table in (frame, pl.from_pandas(frame), pa.table(frame)):
        assert list(Corpus.from_table(table, **EVENTS)) == lists[frame.user.unique()].tolist()


def test_typed_columns(tmp_path, caplog):
    times = pd.to_datetime(["2021-01-02", "2021-01-01", "2021-01-03"])
    frame = pd.DataFrame({"user": pd.Categorical(["u"] * 3), "item": [5, 6, np.nan], "time": times})
    frame.to_parquet(tmp_path / "a.parquet")
    assert list(Corpus.from_table(tmp_path / "a.parquet", **EVENTS)) == [[6, 5]]
    assert "1 rows have no 'item'" in caplog.text
    with pytest.raises(EmbedjitError, match="cannot keep ids exact"):
        Corpus.from_table(frame.assign(item=[1e19, 2, 3]), **EVENTS)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_text_and_list_columns(kind):
    table = kind({"body": ["Good,\nvery good", None, "Bad"], "basket": [[3, 1], None, [1]]})
    assert list(Corpus.from_table(table, text="body", tokenizer="words", lowercase=True)) == [
        ["good", "very", "good"],
        ["bad"],
    ]
    assert list(Corpus.from_table(table, item="basket")) == [[3, 1], [1]]
    with pytest.raises(EmbedjitError, match="columns 'body', 'basket'"):
        Corpus.from_table(table)


def test_quotes_in_text_files(tmp_path):
    assert read(tmp_path, 'id,body\n1,"a, ""b""\nc"\n2,5" nail\n', text="body") == [["a,", '"b"', "c"], ['5"', "nail"]]
    assert read(tmp_path, 'id\tbody\n1\t"a b\n2\t"c" d\n', "a.tsv", text="body") == [['"a', "b"], ['"c"', "d"]]


def test_a_group_is_one_however_its_accent_is_typed(tmp_path):
    (path := tmp_path / "events.csv").write_text("user,item\nZo\u00eb,a\nbob,b\nZoe\u0308,c\n", "utf-8")
    assert list(Corpus.from_table(path, item="item", group="user")) == [["a", "c"], ["b"]]
