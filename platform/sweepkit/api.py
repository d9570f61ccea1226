"""The commands, as Python functions. Each imports what it needs, so importing this is instant.

Each leaves the caller's process as it was.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from sweepkit.errors import InputError
from sweepkit.system.home import in_use
from sweepkit.system.process import guest
from sweepkit.system.startup import preload

if TYPE_CHECKING:
    from sweepkit.config.schema import Config
    from sweepkit.data.shards.reader import ShardSet
    from sweepkit.deploy.compare import Comparison
    from sweepkit.deploy.evaluate import Evaluation
    from sweepkit.deploy.export import Export
    from sweepkit.portable.predictor import Predictor
    from sweepkit.search.dry_run import DryRun
    from sweepkit.search.listing import Listing, Promotion
    from sweepkit.search.run import Result

URIS = ("models:/", "runs:/", "mlflow-artifacts:/", "file://")


@contextmanager
def _running(config: str | Path, overrides: tuple[str, ...]) -> Iterator["Config"]:
    """The config, with the home in use. A mistake in it leaves the home untouched."""
    from sweepkit.config.load import load

    loaded = load(config, overrides)
    with in_use():
        weights = loaded.model.weights
        yield _going_on(weights, loaded, config, overrides) if weights else loaded


def _going_on(
    weights: str, loaded: "Config", config: str | Path, overrides: tuple[str, ...]
) -> "Config":
    from sweepkit.config.load import load
    from sweepkit.search import going_on

    with located(weights) as path:
        file = going_on.lasting_file(path, temporary=weights.startswith(URIS))
    if inherited := going_on.inherited_settings(file, loaded):
        loaded = load(config, overrides, inherited)
    return loaded.with_values({"model.weights": str(file)})


@guest()
def shard(config: str | Path, *overrides: str, tars: str | Path | None = None) -> "ShardSet":
    """Check, split and pack the data. `overrides` are "KEY=VALUE", as on the command line.

    `tars` is a new folder, which gets a copy of each split in tars of its own.
    """
    with _running(config, overrides) as loaded:
        from sweepkit.data.shards.build import ensure_shards
        from sweepkit.models.embedding import Embedder
        from sweepkit.task import find_task

        shards = ensure_shards(
            loaded.data, find_task(loaded.task).labels, embed=Embedder(loaded.model)
        )
        if tars:
            from sweepkit.data.shards.split_tars import write_split_tars

            write_split_tars(shards, Path(tars).expanduser())
        return shards


@guest()
def dry_run(config: str | Path, *overrides: str) -> "DryRun":
    """A few batches through every stage. Records nothing."""
    with _running(config, overrides) as loaded:
        preload("torch")
        from sweepkit.search import dry_run

        return dry_run.dry_run(loaded)


@guest()
def train(config: str | Path, *overrides: str) -> "Result":
    """One training, in this process."""
    with _running(config, overrides) as loaded:
        preload("torch")
        from sweepkit.search import single

        return single.train(loaded)


@guest()
def sweep(config: str | Path, *overrides: str) -> "Result":
    """The search. The same call again resumes it."""
    with _running(config, overrides) as loaded:
        from sweepkit.cluster.session import warm_workers
        from sweepkit.config.space import model_imports

        with warm_workers(model_imports(loaded)) as forks:
            preload("torch")
            from sweepkit.cluster import sweep

            return sweep.sweep(loaded, forks)


@contextmanager
def located(model: str | Path) -> Iterator[Path]:
    """Where a model's files are. Those of an MLflow URI may last only as long as the block."""
    if str(model).startswith(URIS):
        from sweepkit.tracking import registry

        with guest(), registry.fetched(str(model)) as folder:
            yield folder
    else:
        yield Path(model).expanduser()


@guest()
def load(model: str | Path) -> "Predictor":
    """`model` is the path that training printed, an MLflow URI, or an exported folder."""
    from sweepkit.deploy.models import open_model

    with located(model) as path:
        return open_model(path).predictor


@guest()
@in_use()
def evaluate(
    model: str | Path,
    source: str | Path | Sequence[str | Path],
    *overrides: str,
    split: str | None = None,
) -> "Evaluation":
    """Score a model on the labelled samples that it has not seen, or on those of one `split`."""
    from sweepkit.config.sources import as_source
    from sweepkit.deploy import evaluate, models

    with located(model) as path:
        return evaluate.evaluate(models.open_model(path), as_source(source), overrides, split)


@guest()
@in_use()
def compare(
    models: Sequence[str | Path], source: str | Path | Sequence[str | Path], *overrides: str
) -> "Comparison":
    """Score models on the samples that none of them saw, and say whether they really differ."""
    if isinstance(models, str | Path) or len(models) < 2:
        raise InputError("Give a list of two models or more to compare.")
    from sweepkit.config.sources import as_source
    from sweepkit.deploy import compare
    from sweepkit.deploy.models import open_model

    with ExitStack() as stack:
        opened = [(str(each), open_model(stack.enter_context(located(each)))) for each in models]
        return compare.compare(opened, as_source(source), overrides)


@guest()
def list_results() -> "Listing":
    """This home's sweeps, and the registry's models."""
    from sweepkit.search import listing

    return listing.listing()


@guest()
def promote(model: str | Path) -> "Promotion":
    """Give a registered version the alias `best`. `model` is its URI, or the path printed."""
    from sweepkit.search import listing

    return listing.promote(str(model))


@guest()
@in_use(create=False)
def export(model: str | Path, folder: str | Path, samples: Sequence[str | Path] = ()) -> "Export":
    """Write a folder that runs without PyTorch, checked on `samples` or on validation data."""
    from sweepkit.deploy import export, models

    with located(model) as path:
        trained = models.open_trained(path)
    return export.export(trained, Path(folder).expanduser(), [Path(each) for each in samples])
