"""The same rows, however spelled and by whichever door, get the same answers."""

import csv
import json
import random
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import mlflow.pyfunc
import pandas as pd
import pytest
import requests

from sweepkit import api
from sweepkit.deploy.inputs import gather
from sweepkit.errors import InputError
from sweepkit.portable.web import lambda_response
from tests.deploy.servers import serving
from tests.deploy.spellings import clean, make_rows, renamed, spell, write_csv, write_workbook
from tests.support import command, run

ROWS, _ = make_rows(60, seed=1)


@pytest.fixture(scope="module")
def made(tmp_path_factory, empty_store):
    folder = tmp_path_factory.mktemp("rows")
    (home := tmp_path_factory.mktemp("home")).joinpath("mlflow.db").write_bytes(
        empty_store.read_bytes()
    )
    rows = [clean(row) | {"kind": label} for row, label in zip(*make_rows(400, 0), strict=True)]
    source = write_csv(folder / "rows.csv", rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SWEEPKIT_HOME", str(home))
        settings = ("train.epochs=4", "model.channels=[16]", "sweep.name=rows")
        model = api.train("tabular", f"data.source={source}", *settings).model
        export = Path(api.export(model, folder / "export").path)
        with api.located("models:/rows@best") as logged:
            frames = mlflow.pyfunc.load_model(str(logged))
    predictor = api.load(model)
    wanted = list(predictor.predict_many(map(clean, ROWS)))
    assert {key for answer in wanted for key in answer} >= {"label", "score"}
    assert len({answer["score"] for answer in wanted}) > 50
    with serving(command("serve", export)) as (url, _):
        yield SimpleNamespace(**locals())


def from_file(predictor, path):
    inputs = gather(predictor, [path])
    return [
        {"error": each.error} if each.error else predictor.predict(each.item) for each in inputs
    ]


def from_script(made, *paths, code=0):
    script = [sys.executable, "-B", made.export / "predict.py", *paths]
    done = subprocess.run(script, capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def from_frame(made, frame):
    answers = made.frames.predict(frame).to_dict("records")
    return [{k: v for k, v in each.items() if v and v == v} for each in answers]


def assert_same(found, wanted):
    assert len(found) == len(wanted)
    for ours, theirs in zip(found, wanted, strict=True):
        assert ours.get("warnings") == theirs.get("warnings")
        assert ours.get("error") == theirs.get("error")
        assert ours.get("label") == theirs.get("label")
        assert ours.get("score") == pytest.approx(theirs.get("score"), abs=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_any_spelling_by_any_door(made, tmp_path, seed):
    chance = random.Random(seed)
    texts, plain, objects = (
        renamed([spell(row, chance, kinds) for row in ROWS], chance)
        for kinds in ("text", "json", "objects")
    )
    file = write_csv(tmp_path / "new.csv", texts, ",;\t|"[seed % 4], "Orders\n\n" * (seed % 2))
    event = {"body": json.dumps(plain)}
    doors = {
        "api": list(made.predictor.predict_many(objects)),
        "api, a row at a time": [made.predictor.predict(pd.Series(row)) for row in objects],
        "predict": from_file(made.predictor, file),
        "serve": requests.post(f"{made.url}/predict", json=plain).json(),
        "lambda": json.loads(lambda_response(api.load(made.export), event)["body"]),
        "mlflow": from_frame(made, pd.DataFrame(objects)),
    }
    if seed < 2:
        doors["predict.py"] = from_script(made, file)[0]
    for found in doors.values():
        assert_same(found, made.wanted)

    labels = [chance.choice((str.upper, str.title))(each["label"]) for each in made.wanted]
    labelled = [
        {"KIND": x, "id": n} | row for n, (x, row) in enumerate(zip(labels, texts, strict=True))
    ]
    scored = api.evaluate(made.export, write_csv(tmp_path / "labelled.csv", labelled, ";"))
    assert (scored.scores["accuracy"], scored.samples, scored.unknown_classes) == (1, 60, [])


def test_workbooks_parquet_and_pandas(made, tmp_path):
    files = [
        write_workbook(tmp_path / "plain.xlsx", ROWS, {}),
        write_workbook(tmp_path / "styled.xlsx", ROWS, {"share": "0.0%", "zip": "00000"}),
        tmp_path / "rows.parquet",
    ]
    pd.DataFrame(ROWS).astype({"share": "float32", "count": "Int64"}).to_parquet(files[2])
    for file in files:
        assert_same(from_file(made.predictor, file), made.wanted)
    text = write_csv(tmp_path / "new.csv", list(map(clean, ROWS)))
    frames = pd.read_csv(text), pd.read_csv(text).convert_dtypes(), pd.read_excel(files[1])
    for frame in frames:
        assert_same(from_frame(made, frame), made.wanted)


def test_spelling_hides_no_training_row_from_evaluate(made, tmp_path):
    chance = random.Random(0)
    rows = [spell(row, chance) | {"kind": x} for row, x in zip(*make_rows(400, 0), strict=True)]
    found = api.evaluate(made.model, write_csv(tmp_path / "again.csv", renamed(rows, chance)))
    wanted = api.evaluate(made.model, made.source, split="test")
    assert (found.seen, found.scores) == (400 - wanted.samples, wanted.scores)


def test_a_doubtful_or_bad_row_is_named_alike_and_the_others_go_on(made, tmp_path):
    odd = [{"city": "Lyon"}, {"count": 10**6}, {"count": "inf"}, {"unit price": "5 €"}, {}]
    rows = [clean(ROWS[0]) | each for each in odd]
    wanted = list(made.predictor.predict_many(rows))
    assert [each.get("warnings") or each.get("error") for each in wanted] == [
        ["column 'city': 'Lyon' is none of the values that the model learnt"],
        [wanted[1]["warnings"][0]],
        ["column 'count': an infinite number was read as a missing one"],
        "column 'unit price': '5 €' is in €, and training had $",
        None,
    ]
    assert "column 'count': 1000000 is far outside" in wanted[1]["warnings"][0]
    file = write_csv(tmp_path / "new.csv", rows)
    script, said = from_script(made, file, code=2)
    assert "3 of 5 inputs have warnings" in said
    served = requests.post(f"{made.url}/predict", json=rows).json()
    rows[2]["count"] = float("inf")
    for found in (script, served, from_frame(made, pd.DataFrame(rows))):
        assert_same(found, wanted)
    assert {"warnings", "error"} < set(made.frames.metadata.get_output_schema().input_names())

    done = run("predict", made.export, file, "--format", "csv", code=2)
    table = list(csv.DictReader(done.stdout.splitlines()))
    assert [each["warnings"] for each in table] == [x.get("warnings", [""])[0] for x in wanted]
    assert "3 of 5 inputs have warnings" in done.stderr

    labelled = write_csv(tmp_path / "labelled.csv", [row | {"kind": "low"} for row in rows])
    scored = api.evaluate(made.export, labelled)
    assert scored.skipped == [{"file": "labelled.csv:5", "reason": wanted[3]["error"]}]
    assert any("3 of 4 rows have warnings" in text for text in scored.warnings)


def test_a_row_with_too_many_or_too_few_cells_fails_alone(made, tmp_path):
    header, good = write_csv(tmp_path / "t.csv", [clean(ROWS[0])]).read_text().splitlines()
    lines = {"mixed": [good, f"1,{good}", good.rpartition(",")[0], f"{good},", good]}
    lines["lone"] = [f"1,{good}"]
    for name, body in lines.items():
        (file := tmp_path / f"{name}.csv").write_text("\n".join([header, *body]))
        found = from_file(made.predictor, file)
        assert_same(from_script(made, file, code=2)[0], found)
        for line, answer in zip(body, found, strict=True):
            if line == good:
                assert_same([answer], made.wanted[:1])
            else:
                assert "values, and the table has 7 columns" in answer["error"]


def test_a_column_that_is_there_twice_is_refused(made, tmp_path):
    row = clean(ROWS[0])
    twice = {"CITY": "Paris", "City": "Lyon"} | {k: v for k, v in row.items() if k != "city"}
    message = "'CITY' and 'City' may each be the model's 'city'"
    with pytest.raises(ValueError, match=message):
        made.predictor.predict(twice)
    assert message in from_file(made.predictor, write_csv(tmp_path / "t.csv", [twice]))[0]["error"]
    with pytest.raises(InputError, match=message):
        api.evaluate(made.export, write_csv(tmp_path / "t.csv", [twice | {"kind": "low"}]))
    with pytest.raises(mlflow.MlflowException, match="'city' and 'city' may each"):
        made.frames.predict(pd.DataFrame([["Lyon", *row.values()]], columns=["city", *row]))
    refused = requests.post(f"{made.url}/predict", '{"city": "Lyon", ' + json.dumps(row)[1:])
    assert refused.status_code == 400 and "two values for the column 'city'" in refused.text
