"""The commands that look at the models so far, and choose among them."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from sweepkit import api
from sweepkit.cli.summary import number, with_warnings
from sweepkit.cli.training import Json
from sweepkit.errors import InputError

if TYPE_CHECKING:
    from sweepkit.deploy.compare import Comparison
    from sweepkit.scores.interval import Interval
    from sweepkit.search.listing import Listing

app = typer.Typer()


@app.command("list")
def list_results(as_json: Json = False) -> None:
    """Show past sweeps and registered models, with their dates, targets and scores."""
    found = api.list_results()
    print(json.dumps(asdict(found)) if as_json else _describe_listing(found))


@app.command()
def compare(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL MODEL... SOURCE [KEY=VALUE]...",
            help="Two models or more, labelled data, and any data.* keys that find it.",
        ),
    ],
    as_json: Json = False,
) -> None:
    """Score models on the samples that none of them saw, and say if the difference is real."""
    overrides = [each for each in arguments if each.startswith("data.") and "=" in each]
    if len(rest := [each for each in arguments if each not in overrides]) < 3:
        raise InputError("Give two models or more, and then the labelled data to compare them on.")
    result = api.compare(rest[:-1], rest[-1], *overrides)
    print(json.dumps(asdict(result)) if as_json else _describe_comparison(result))


@app.command()
def promote(
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL", help="models:/NAME/VERSION, or the `model` that training printed."
        ),
    ],
    as_json: Json = False,
) -> None:
    """Give a registered version the alias `best`."""
    done = api.promote(model)
    text = f"models:/{done.name}@best is version {done.version}"
    if done.previous and done.previous != done.version:
        text += f"; it was version {done.previous}"
    print(json.dumps(asdict(done)) if as_json else f"{text}.")


def _describe_listing(found: "Listing") -> str:
    sweeps = [
        (x.name, _day(x.date), x.status, str(x.trials), x.target, x.metric, x.val, x.test)
        for x in found.sweeps
    ]
    models = [
        (x.uri, _day(x.date), "best" * x.best, x.target, x.metric, x.val, x.test)
        for x in found.models
    ]
    scores = ("target", "metric", "val", "test")
    tables = [
        _table(("sweep", "started", "status", "trials", *scores), sweeps),
        _table(("model", "registered", "alias", *scores), models),
    ]
    return "\n\n".join(filter(None, tables)) or "Nothing has been trained yet."


def _describe_comparison(result: "Comparison") -> str:
    rows = [
        (
            x.model,
            x.value,
            _ends(x.interval),
            x.difference,
            _ends(x.difference_interval),
            {True: "yes", False: "no", None: ""}[x.real],
        )
        for x in result.models
    ]
    heading = ("model", result.metric, "95% interval", "difference", "95% interval", "real")
    count = f"{result.samples:,} samples scored; {result.seen:,} left out, which some model saw."
    if result.real:
        verdict = f"{result.best} is the best, by more than luck explains."
    elif any(each.difference for each in result.models):
        verdict = f"{result.best} scores best, but luck can explain its lead."
    else:
        verdict = "They score the same."
    return with_warnings([count, _table(heading, rows), verdict], result.warnings)


def _day(date: str) -> str:
    return date[:16].replace("T", " ")


def _ends(interval: "Interval | None") -> str | None:
    return " to ".join(map(number, interval)) if interval else None


def _table(heading: Sequence[str], rows: Sequence[Sequence[str | float | None]]) -> str:
    """Empty without rows."""
    from rich.cells import cell_len, set_cell_size

    def text(cell: str | float | None) -> str:
        if isinstance(cell, str):
            return cell if cell.isprintable() else repr(cell)
        return "-" if cell is None else number(cell)

    lines = [list(map(text, row)) for row in (heading, *rows) if rows]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(set_cell_size, line, widths)).rstrip() for line in lines)
