import csv
import io
import random

import openpyxl
import pandas as pd
import pytest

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
    found = rows(put(root / "t.csv", text.getvalue()))
    assert [row | {"y": label} for row, label in found] == truth


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("Paris|paris|Paris|PARIS|Lyon", "Paris|Paris|Paris|Paris|Lyon"),
        ("New York|New\u00a0York|New York|new  york", "New York|New York|New York|New York"),
        ("Zürich|Zu\u0308rich|Zurich", "Zürich|Zürich|Zurich"),
        ("true|TRUE|true|1|no|No|no|0.0", "true|true|true|true|no|no|no|no"),
        ("Y|y|Y|N", "Y|Y|Y|N"),
        ("NY|ny|NY|Co|CO|aa|Aa|a|A", "NY|NY|NY|Co|CO|aa|Aa|a|A"),
        ("01234|1234|1234.0|1234|20000", "01234|01234|01234|01234|20000"),
        ("01|001|1", "01|001|1"),
        ("1.1|1.10|beta|m²|m2", "1.1|1.10|beta|m²|m2"),
        ("2024-02-13|13/02/2024|2024-02-13|2024-02-13 00:00:00", "|".join(["2024-02-13"] * 4)),
        ("NA|EU|None|f|t|n", "NA|EU|None|f|t|n"),
    ],
)
def test_spellings_of_one_value_are_one_value_in_inputs_and_target(root, cells, values):
    text = "".join(f"{at},{cell},{cell}\n" for at, cell in enumerate(cells.split("|")))
    found = rows(put(root / "t.csv", f"n,x,y\n{text}"))
    assert [row["x"] for row, _ in found] == values.split("|")
    if "m²" not in values:  # the names of classes are also compared in Unicode's loosest form
        assert [label for _, label in found] == values.split("|")


def test_percentages_are_fractions_in_any_file_and_the_shards_keep_the_conventions(root):
    path = put(root / "t.csv", "p;cost;y\n52,3%;1.200,5 €;a\n7 %;NA;b\n0,25;3 €;a\n80;1.300;b\n")
    wanted = [(0.523, 1200.5), (0.07, None), (0.25, 3), (0.8, 1300)]
    assert [tuple(row.values()) for row, _ in rows(path)] == wanted
    assert shard(path, "table", True).manifest["table"] == {
        "target": "y",
        "inputs": {
            "p": {"decimal": ",", "unit": "%"},
            "cost": {"decimal": ",", "thousands": ".", "unit": "€", "missing": ["na"]},
        },
    }
    book = openpyxl.Workbook()
    for row in (("p", "zip", "kg", "y"), (0.523, 1234, 1.234, "a"), (0.07, 75001, "2,5", "b")):
        book.active.append(row)
    for line in (2, 3):
        book.active[f"A{line}"].number_format, book.active[f"B{line}"].number_format = "0%", "00000"
    book.save(root / "t.xlsx")
    assert [tuple(row.values()) for row, _ in rows(root / "t.xlsx")] == [
        (0.523, "01234", 1.234),
        (0.07, "75001", 2.5),
    ]


@pytest.mark.parametrize(
    "days", ["01/03/2024|14/03/2024", "3/1/2024|3/14/2024", "1 Mar 2024|March 14, 2024"]
)
def test_the_spelling_of_dates_leaves_the_fingerprints_as_they_are(root, days):
    def marks(name, cells):
        text = "".join(f"{cell};a\n" for cell in cells.split("|"))
        return [x.fingerprint for x in read(put(root / name, f"day;y\n{text}"), "table").values()]

    assert marks("other.csv", days) == marks("iso.csv", "2024-03-01|2024-03-14")


def test_several_files_are_read_as_one_table(root):
    put(root / "train.csv", "zip,Size,city,y\n01234,1.5,Paris,yes\n75001,2.5,Paris,no\n")
    put(root / "test.csv", "CITY;size;ZIP;Y\nparis;1.234;1234;TRUE\n")
    assert rows(root)[2] == ({"zip": "01234", "Size": 1.234, "city": "Paris"}, "yes")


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
        ("a;y\n1.200;p\n950;q\n", {}, "line 2, column 'a': the dot in '1.200'"),
        ("a;b;c;y\n1.200;2,5;1.5;p\n", {}, "column 'a': the dot in '1.200'"),
        ("a,y\n$5,p\n6,q\n7 €,q\n", {}, r"line 4, column 'a': '7 €' follows numbers in \$"),
        ("1,2,p\n3,q\n4,5,q\n", {}, "line 2 has 2 values"),
        ("a,a,y\n1,2,p\n", {}, "2 columns named 'a'"),
        ("label,a\np,1\nq,2\n", {}, "data.target=label"),
        (CLEAN, {"target": "lable"}, "Did you mean label"),
        (CLEAN.encode("cp1252"), {}, "line 2: this is not UTF-8"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(root, text, settings, message):
    with pytest.raises(InputError, match=message):
        rows(put(root / "t.csv", text), **settings)
