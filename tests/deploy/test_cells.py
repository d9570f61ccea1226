"""What one cell means in a column, where its spelling leaves a choice."""

import math
from pathlib import Path

import pytest

from sweepkit import api
from sweepkit.portable.grid import read_csv
from sweepkit.portable.tables import RowReader
from tests.stored.write import ROW

SMALL = {"low": 0.1, "high": 9.5, "places": 3}
WIDE = {"low": 0, "high": 9000, "places": 3}
WHOLE = WIDE | {"places": 0}
FRACTIONS = {"low": 0, "high": 1, "places": 3}
PERCENT = FRACTIONS | {"unit": "%"}
OLD = {"mean": 50, "std": 29}


def read(column, cell, **others):
    """The value, and the warning or error."""
    columns = [column | {"name": "x"}, *(WIDE | {"name": name} for name in others)]
    reading = RowReader(columns).read([{"x": cell, **others}])
    value = reading.cells[0][0]
    remark = reading.errors.get(0) or " ".join(reading.warnings[0])
    return "error" if reading.errors else None if value != value else value, remark


@pytest.mark.parametrize(
    ("column", "cell", "value", "remark"),
    [
        (WIDE | {"decimal": ","}, "1,234", 1.234, ""),
        (WIDE | {"decimal": ",", "thousands": "."}, "1.234", 1234, ""),
        (WIDE | {"decimal": ",", "thousands": "."}, 1.234, 1.234, ""),
        (WIDE | {"decimal": ".", "thousands": ","}, "1,234", 1234, ""),
        (WIDE | {"decimal": "."}, "1,234", "error", "'1,234' may be 1.234 or 1234"),
        (SMALL | {"decimal": "."}, "1,234", 1.234, ""),
        (SMALL | {"decimal": ","}, "1.234", 1.234, ""),
        (WHOLE, "1,000", 1000, ""),
        (WHOLE, "1.234", 1234, "may mean 1.234"),
        (WHOLE, "(1 234)", -1234, ""),
        (WHOLE, "\u2212\uff11\uff12", -12, ""),
        (WHOLE, "10²", "error", "'10²' is not a number"),
        (WHOLE, "1_000", "error", "is not a number"),
        (WHOLE, "1$2", "error", "is not a number"),
        (WHOLE, True, "error", "'True' is not a number"),
        (WHOLE | {"high": 1}, "yes", 1, ""),
        (WHOLE, [1], "error", "must hold one value"),
        (WHOLE, "1e999", "error", "too large"),
        (WHOLE, 13_000, 13_000, ""),
        (WHOLE, 14_000, 14_000, "14000 is far outside the training values, 0 to 9000"),
        (WHOLE, -math.inf, None, "infinite"),
        (WHOLE | {"missing": ["inf"]}, math.inf, None, ""),
        (PERCENT, 0.523, 0.523, ""),
        (PERCENT, 52.3, 0.523, ""),
        (PERCENT, "0.5%", 0.005, ""),
        (PERCENT, 0.5, 0.5, "was read as 50%, and may mean 0.5%"),
        (PERCENT, "900%", 9, "far outside"),
        (PERCENT, "$5", "error", "is in $, and training had %"),
        (FRACTIONS, "52.3%", 0.523, ""),
        (FRACTIONS, "0.5%", 0.005, ""),
        (FRACTIONS | {"high": 100}, "52.3%", 52.3, ""),
        (OLD, "52.3%", 52.3, ""),
        (OLD, "1,234", 1.234, ""),
        (OLD, 400, 400, "far outside"),
        ({"mean": 0.5, "std": 0.29}, "52.3%", 0.523, ""),
        ({"mean": 0.5, "std": 0.5}, True, 1, ""),
        ({"values": ["01", "001"]}, "01", "01", ""),
        ({"values": ["01", "001"]}, 1, "error", "'1' may be '01' or '001'"),
        ({"values": ["01"]}, "001", None, "'001' is none of the values"),
        ({"values": ["1.1", "1.10"]}, 1.1, "error", "may be '1.1' or '1.10'"),
        ({"values": ["aa", "Aa"]}, " Aa", "Aa", ""),
        ({"values": ["aa", "Aa"]}, "AA", "error", "may be 'aa' or 'Aa'"),
        ({"values": ["f", "n", "y"]}, False, None, "is none of the values"),
        ({"values": ["None", "Big"], "gaps": False}, math.nan, "None", ""),
        ({"values": ["None", "Big"], "gaps": True}, math.nan, None, ""),
        ({"values": ["Ann"], "open": True}, "Bob", None, ""),
        ({"values": ["01/02/2024", "13/02/2024"]}, "2024-02-01", "01/02/2024", ""),
        ({"values": ["2024-02-01"], "dates": "dmy"}, "01/02/2024", "2024-02-01", ""),
        ({"values": ["2024-02-01"]}, "1 Feb 2024", "2024-02-01", ""),
        ({"values": ["2024-02-01"]}, "01/02/2024", "error", "the day or the month"),
    ],
)
def test_a_cell(column, cell, value, remark):
    found, said = read(column, cell)
    assert found == value
    assert remark in said and bool(said) == bool(remark)


@pytest.mark.parametrize("column", [WIDE, {"mean": 3000, "std": 2000}])
def test_the_rest_of_a_row_settles_its_decimal_mark(column):
    assert read(column, "1,234", y="2,5") == (1.234, "")
    assert read(column, "1,234", y="2.5") == (1234, "")
    assert read(column, "1.234", y="2,5") == (1234, "")


@pytest.mark.parametrize(
    ("text", "wanted", "rows"),
    [
        ("x\n1,5\n2,5\n", ["x"], [["1,5"], ["2,5"]]),
        ("x;y\n1,5;a,b\n", ["y", "x"], [["a,b", "1,5"]]),
        ("Title, 2024, draft\n\nX,Y,\n1,2,\nX,Y,\n3,4,\n", ["x"], [["1"], ["3"]]),
        ('"x","y"\n"a",1,2\n"b",3,4\n', ["x", "y"], [["1", "2"], ["3", "4"]]),
        ("a,,c\n", ["column 1", "column 2", "column 3"], [["a", "", "c"]]),
        (",0,1\n7,a,b\n", ["column 1", "column 2"], [["a", "b"]]),
    ],
)
def test_a_file_is_laid_out_by_the_names_that_the_model_knows(tmp_path, text, wanted, rows):
    (path := tmp_path / "t.csv").write_text(text)
    assert [list(row.values()) for _, row in read_csv(path, wanted)] == rows


def test_a_version_1_model_reads_other_spellings_too():
    model = api.load(Path(__file__).parents[1] / "stored" / "v1" / "tabular.safetensors")
    assert model.predict({"SIZE": " 7,0", "Zone": 1, "weight": "NA"}) == model.predict(ROW)
    assert "'009' is none" in model.predict(ROW | {"zone": "009"})["warnings"][0]
