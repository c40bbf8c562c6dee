import csv
import io

import pytest

from edgeproof.report.spreadsheet import csv_line


@pytest.mark.parametrize("name", ["c\r=2+2.jpg", "c\n=2+2.jpg", "c\r\n", 'c",=2+2'])
def test_no_name_splits_its_row(name):
    text = io.StringIO(csv_line([name, -1]) + "\n", newline="")
    assert list(csv.reader(text)) == [[name, "-1"]]


@pytest.mark.parametrize("name", ["=2+2", "\r=2+2", "\t@sum(A1)"])
def test_no_name_starts_a_formula(name):
    assert next(csv.reader(io.StringIO(csv_line([name]), newline=""))) == [f"'{name}"]
