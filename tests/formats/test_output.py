import csv
import io
import json
from datetime import date
from decimal import Decimal

import numpy as np
import pytest

from tagrel_index.formats.tables.output import write_rows


def written(rows, form):
    buffer = io.StringIO()
    write_rows(["value"], ([row] for row in rows), buffer, form)
    return buffer.getvalue()


@pytest.mark.parametrize("text", ["=1+1", "+SUM(A1)", "-2+3", "@A1", "\t=1", "\r=1", " =1"])
def test_text_that_a_spreadsheet_would_run_stays_text(text):
    assert list(csv.reader(io.StringIO(written([text], "csv"), newline="")))[1:] == [["'" + text]]
    assert json.loads(written([text], "jsonl")) == {"value": text}


def test_numbers_stay_numbers():
    values = [-1, np.float32(-0.5), Decimal("-2.5"), np.int64(3)]
    assert written(values, "csv").split() == ["value", "-1", "-0.5", "-2.5", "3"]
    assert [row["value"] for row in json.loads(written(values, "json"))] == [-1, -0.5, -2.5, 3]


def test_json_is_valid_for_whatever_the_database_returns():
    values = [float("nan"), None, date(2024, 1, 2), memoryview(b"\x01"), ["a", Decimal(1)]]
    assert [row["value"] for row in json.loads(written(values, "json"))] == [
        None,
        None,
        "2024-01-02",
        "\\x01",
        ["a", 1],
    ]
    assert json.loads(written([], "json")) == []
