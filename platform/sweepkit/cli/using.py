"""The commands that look at results and use models."""

import json
import os
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from sweepkit import api
from sweepkit.cli.summary import class_table, score, with_warnings
from sweepkit.cli.training import Json
from sweepkit.errors import InputError
from sweepkit.system import home

app = typer.Typer()
ModelName = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="The `model` that training printed, models:/NAME@best, or an exported folder.",
    ),
]
Port = Annotated[int, typer.Option(min=1, max=65535)]


class Form(StrEnum):
    jsonl = "jsonl"
    csv = "csv"
    kaggle = "kaggle"


@app.command()
def ui(port: Port = 5000) -> None:
    """Open MLflow's UI on this store."""
    from sweepkit.tracking import ui

    ui.serve(port)


@app.command()
def predict(
    model: ModelName,
    inputs: Annotated[
        list[Path],
        typer.Argument(
            metavar="INPUT...", readable=False, help="Images, folders, tables or label files."
        ),
    ],
    form: Annotated[
        Form | None,
        typer.Option(
            "--format",
            help="kaggle is Id,Predicted. Default: csv for an --output FILE.csv, else jsonl.",
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", dir_okay=False, help="A file, not stdout.")
    ] = None,
    pictures: Annotated[
        Path | None,
        typer.Option(file_okay=False, help="A folder for images with answers drawn on."),
    ] = None,
    images: Annotated[
        Path | None, typer.Option(help="Where the images that a table or label file names are.")
    ] = None,
) -> None:
    """Predict on files, folders or a table: a JSON line for each input."""
    from sweepkit.deploy.inputs import gather
    from sweepkit.deploy.outputs import check_output, keep_from_data
    from sweepkit.deploy.predict import predict

    given = [*inputs, *filter(None, [images])]
    form = form or (Form.csv if output and output.suffix.lower() == ".csv" else Form.jsonl)
    with home.in_use(create=False):
        predictor = api.load(model)
        found = gather(predictor, inputs, images)
        if output:
            check_output(output, given, found)
        failed = predict(predictor, found, form, output, pictures)
    if output:
        keep_from_data(output, given)
    if failed:
        raise InputError(f"{failed:,} of {len(found):,} inputs could not be used.")


@app.command()
def evaluate(
    model: ModelName,
    source: Annotated[str, typer.Argument(help="A labelled folder or a label file.")],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY=VALUE]...", help="Data keys, such as data.images=photos."),
    ] = None,
    split: Annotated[
        str | None, typer.Option(help="Only train, val or test, split as in training.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Score a model on labelled data."""
    result = api.evaluate(model, source, *overrides or (), split=split)
    lines = {"samples": f"{result.samples:,} scored, {len(result.skipped):,} skipped"}
    lines["metric"] = f"{result.metric}: {result.metric_reason}"
    for name, value in result.scores.items():
        interval = result.interval if name == result.metric else None
        lines[name] = score(value, interval, result.baselines[name])
    if result.unknown_classes:
        lines["unknown classes"] = ", ".join(result.unknown_classes) + " (counted as mistakes)"
    text = "\n".join(f"{name:<18} {line}" for name, line in lines.items())
    text = with_warnings([text, class_table(result.classes)], result.warnings)
    print(json.dumps(asdict(result)) if as_json else text)


@app.command()
def export(
    model: ModelName,
    folder: Annotated[Path, typer.Argument(help="A new or empty folder, or an earlier export.")],
    samples: Annotated[
        list[Path] | None,
        typer.Option(help="Images or a table to check on. Default: validation samples."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a folder that runs with onnxruntime, NumPy and Pillow alone."""
    from sweepkit.system.console import say

    done = api.export(model, folder, samples or ())
    say(
        f"Exported {done.megabytes:.1f} MB. On {done.samples} samples, its outputs differ from the "
        f"trained model's by at most {done.difference:.1e}."
    )
    print(json.dumps(asdict(done)) if as_json else done.path)


@app.command()
def serve(
    model: ModelName,
    port: Port = 8000,
    host: Annotated[
        str, typer.Option(help="Any address beyond loopback needs a token in SWEEPKIT_TOKEN.")
    ] = "127.0.0.1",
    max_megabytes: Annotated[float, typer.Option(min=0.001, help="The largest body.")] = 20,
) -> None:
    """Answer POST /predict over HTTP."""
    from sweepkit.deploy import serve

    token = os.environ.get("SWEEPKIT_TOKEN")
    with serve.listen(host, port, token) as listener:
        with api.located(model) as path:
            predictor = serve.open_on_one_thread(path)
        serve.run(predictor, listener, token, round(max_megabytes * 1e6))
