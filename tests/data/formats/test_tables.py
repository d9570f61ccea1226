import csv
import io
import random

import pandas as pd
import pytest

from sweepkit.data.formats.table import read_rows
from sweepkit.errors import InputError

from .files import put, read, shard, skipped

CLEAN = "size,city,code,label\n1.5,Zürich,007,cat\n1200.25,New York,012,dog\n,Paris,120,cat\n"
ROWS = [
    ({"size": 1.5, "city": "Zürich", "code": "007"}, "cat"),
    ({"size": 1200.25, "city": "New York", "code": "012"}, "dog"),
    ({"size": None, "city": "Paris", "code": "120"}, "cat"),
]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def rows(source, **settings):
    return [(each.row, each.label) for each in read(source, "table", **settings).values()]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        EUROPEAN,
        EUROPEAN.replace("1200", "1.200"),
        CLEAN.replace("1200.25", '"1,200.25"'),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n,", "\nNA,"),
        CLEAN.replace("120,cat", "120,Cat"),
        CLEAN.replace("\n", ",,\n"),
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n,,,\r\n"),
        "Pets, by size\n\n" + EUROPEAN,
        "sep=;\nPets;;;\n" + EUROPEAN,
        "".join(f"{i - 1 if i else ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    ],
)
def test_a_table_as_people_save_it_equals_the_clean_one(root, text):
    assert rows(put(root / "t.csv", text)) == ROWS


@pytest.mark.parametrize("ending", ["xlsx", "parquet"])
def test_binary_tables(root, ending):
    frame = pd.read_csv(io.StringIO(CLEAN), dtype={"code": str})
    if ending == "xlsx":
        frame.to_excel(root / "t.xlsx", startrow=2, startcol=1, index=False)
    else:
        frame.set_axis([5, 3, 9]).to_parquet(root / "t.parquet")
    assert rows(root) == ROWS


@pytest.mark.parametrize("seed", range(40))
def test_any_table_survives_being_written(root, seed):
    chance = random.Random(seed)
    separator = chance.choice(",;\t|")
    mark = "." if separator == "," else chance.choice(".,")
    words = ["a b", 'say "hi"', "x,y", "p;q", "é", "two\nlines", None]
    makers = [lambda: chance.choice(words), lambda: round(chance.uniform(-1e4, 1e4), 2)]
    columns = {f"c{i}": chance.choice(makers) for i in range(chance.randint(1, 5))}
    truth = [{name: make() for name, make in columns.items()} | {"y": "k"} for _ in range(9)]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator)
    writer.writerow(truth[0])
    for row in truth:
        writer.writerow(
            str(v).replace(".", mark) if isinstance(v, float) else v for v in row.values()
        )
    assert [row for _, row in read_rows(put(root / "t.csv", text.getvalue()))] == truth


def test_rows_for_prediction_keep_their_lines_and_named_text(root):
    path = put(root / "t.csv", "Title\n\nzip,n\n10,1\n\n20.0,2\n")
    assert read_rows(path, ["zip"]) == [(4, {"zip": "10", "n": 1}), (6, {"zip": "20.0", "n": 2})]


def test_a_table_without_a_header_loses_no_row(root):
    found = rows(put(root / "iris.data", "5.1,3,a\n4.9,2,a\n6,1,b\n"))
    assert found[0] == ({"column 1": 5.1, "column 2": 3}, "a")


def test_inputs_and_one_hot_labels_in_two_files(root):
    put(root / "x.csv", "".join(line.rpartition(",")[0] + "\n" for line in CLEAN.splitlines()))
    put(root / "a.csv", "label_cat,label_dog\n1,0\n0,1\n1.0,0.0\n")
    assert rows(root) == ROWS
    put(root / "a.csv", "cat,dog\n1,0\n0,1\n")
    with pytest.raises(InputError, match=r"3 rows, and .* 2 labels"):
        rows(root)


def test_columns_that_are_no_inputs(root):
    lines = [
        f"{i},{'ab'[i // 10]},{i % 7},p{i % 5},n,{'train' if i % 5 else 'val'}" for i in range(20)
    ]
    path = put(root / "t.csv", "\n".join(["Id,kind,x,who,note,split", *lines, "20,,1,p0,n,val"]))
    shards = shard(path, "table", target="Kind", group="who", ignore=["note"], categorical=["x"])
    assert shards.counts == {"train": 16, "val": 4, "test": 0}
    assert shards.splits["val"].samples[1].row == {"x": "5"}
    assert list(skipped(shards)) == ["t.csv:22"]


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("a\ty\n1,234\tp\n2\tq\n", {}, "line 2, column 'a': the comma in '1,234'"),
        ("a,y\n1.5,p\n2.5,q\n3.o,p\n4.5,q\n", {}, "line 4, column 'a': '3.o' is not a number"),
        ("a,b,y\n1,2,p\n1,2,3,q\n3,4,q\n", {}, "line 3 has 4 values"),
        ('a,b,y\n1,2,p\n1,"2,q\n3,4,q\n5,6,p\n', {}, "line 3: a quote is opened"),
        ("a,a,y\n1,2,p\n", {}, "2 columns named 'a'"),
        ("label,a\np,1\nq,2\n", {}, "data.target=label"),
        (CLEAN, {"target": "lable"}, "Did you mean label"),
        (CLEAN.encode("cp1252"), {}, "line 2: this is not UTF-8"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(root, text, settings, message):
    with pytest.raises(InputError, match=message):
        rows(put(root / "t.csv", text), **settings)
