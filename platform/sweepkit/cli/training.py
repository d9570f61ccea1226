"""The commands that take a config."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from sweepkit import api
from sweepkit.cli.summary import class_table, score, with_warnings
from sweepkit.system.home import in_use

if TYPE_CHECKING:
    from sweepkit.search.dry_run import DryRun
    from sweepkit.search.run import Result

app = typer.Typer()
ConfigName = Annotated[
    str, typer.Argument(metavar="CONFIG", help="A YAML file, or a shipped config such as classify.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Overrides, such as data.source=photos."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]


@app.command()
def shard(
    config: ConfigName,
    overrides: Overrides = None,
    tars: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="Copy each split into tars of its own.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Check, split and pack the data."""
    from sweepkit.data.shards import summary, suspects

    shards = api.shard(config, *overrides or (), tars=tars)
    summary.show(shards)
    result: dict[str, object] = {"path": str(shards.path), "samples": shards.counts}
    result["classes"] = shards.classes
    result |= {name: shards.manifest[name] for name in ("skipped", "notes", "leaks", "hash")}
    result |= {"suspects": suspects.read(shards), "warnings": shards.warnings}
    result["split"] = str(shards.file)
    print(json.dumps(result) if as_json else shards.path)


@app.command()
def train(
    config: ConfigName,
    overrides: Overrides = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Try a few batches, and record nothing.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Train once, in this process."""
    if dry_run:
        trial = api.dry_run(config, *overrides or ())
        print(json.dumps(asdict(trial)) if as_json else _describe_dry_run(trial))
    else:
        _print(api.train(config, *overrides or ()), as_json)


@app.command()
def sweep(config: ConfigName, overrides: Overrides = None, as_json: Json = False) -> None:
    """Search for the best model. The same command again resumes."""
    _print(api.sweep(config, *overrides or ()), as_json)


@app.command()
def demo(as_json: Json = False) -> None:
    """Run a real sweep on built-in images of digits."""
    from sweepkit.cli.demo import OVERRIDES, write_digits

    with in_use():
        _print(api.sweep("classify", f"data.source={write_digits()}", *OVERRIDES), as_json)


def _print(result: "Result", as_json: bool) -> None:
    print(json.dumps(asdict(result)) if as_json else _describe(result))


def _describe(result: "Result") -> str:
    from sweepkit.engine.history import brief
    from sweepkit.tracking import store

    values = [f"{key}={brief(value)}" for key, value in result.params.items()]
    lines = {"target": f"the column {result.target!r}"} if result.target else {}
    lines["metric"] = f"{result.metric}: {result.metric_reason}"
    lines["winner"] = " ".join([*values, f"at epoch {result.epoch}"])
    for split, scores in result.scores.items():
        value, baseline = scores[result.metric], result.baselines[split][result.metric]
        lines[split] = f"{result.metric} {score(value, result.intervals.get(split), baseline)}"
        if leaked := result.leaks.get(split):
            lines[split] += f"; flattered by {leaked} samples that an earlier split also has"
    lines["model"] = result.model
    if entry := result.registered:
        lines["version"] = entry.uri
        if entry.best:
            change = "moved to" if entry.moved else "stays with"
            alias = f"models:/{entry.name}@best {change} version {entry.best}"
            lines["alias"] = f"{alias}: {entry.reason}"
    if result.report:
        lines["report"] = result.report
    if result.link:
        lines["MLflow"] = (
            "" if store.is_server() else "run `sweepkit ui`, then open "
        ) + result.link
    quoted = [*result.scores][-1]
    classes = class_table(result.classes.get(quoted, {}), f"{quoted} samples")
    text = "\n".join(f"{name:<7} {text}" for name, text in lines.items())
    return with_warnings([text, classes], result.warnings)


def _describe_dry_run(run: "DryRun") -> str:
    lines = {
        "device": run.device,
        "throughput": f"{run.samples_per_second:,.0f} samples a second, without the cache",
        "peak memory": f"{run.peak_megabytes:,.0f} MB",
        "estimate": f"about {_duration(run.train_seconds)} to train once, and "
        f"{_duration(run.sweep_seconds)} for the sweep on this device",
    }
    if run.picture:
        lines["one batch"] = run.picture
    return "\n".join(f"{name:<12} {text}" for name, text in lines.items())


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, seconds):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
