"""MLflow's model registry: names, their versions, and the alias `best`."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweepkit.errors import InputError, suggest
from sweepkit.system import storage
from sweepkit.tracking import store

ALIAS = "best"
KEY = "sweepkit_key"  # the tag that ties a version and its logged model to one winner


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    run_id: str | None
    created: float
    source: str
    tags: dict[str, str]

    @classmethod
    def of(cls, stored: Any) -> "Version":
        created = stored.creation_timestamp / 1000
        tags = dict(stored.tags)
        return cls(stored.name, int(stored.version), stored.run_id, created, stored.source, tags)

    @property
    def uri(self) -> str:
        return f"models:/{self.name}/{self.number}"


def model_name(name: str) -> str:
    """A sweep's name, less what a registry or a URI cannot hold."""
    return re.sub(r"[^\w. -]+", "-", name).strip(". ") or "model"


def key_of(run_id: str | None, weights: Path) -> str:
    """`weights` lies in a folder that is named for one winner alone."""
    return storage.digest(run_id, weights.parent.name)


class Registry:
    def __init__(self) -> None:
        self.client = store.connect()

    def reserve(self, name: str, tags: dict[str, str]) -> dict[str, str]:
        """The tags of the name, which is made with these if it is new. Only one maker succeeds."""
        from mlflow import MlflowException

        try:
            self.client.create_registered_model(name, tags)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
            return dict(self.client.get_registered_model(name).tags)
        return tags

    def versions(self, name: str | None = None) -> list[Version]:
        """Of one name or of all, the oldest first."""
        query = "" if name is None else f'name = "{name}"'
        found = map(Version.of, _all(self.client.search_model_versions, query))
        return sorted(found, key=lambda version: (version.name, version.number))

    def of_run(self, run_id: str) -> list[Version]:
        query = f"run_id = '{run_id}'"
        return list(map(Version.of, _all(self.client.search_model_versions, query)))

    def holder(self, name: str) -> Version | None:
        """The version that has the alias."""
        number = self.client.get_registered_model(name).aliases.get(ALIAS)
        return Version.of(self.client.get_model_version(name, number)) if number else None

    def holders(self) -> dict[str, int]:
        """Its number, for each name."""
        models = _all(lambda _, **page: self.client.search_registered_models(**page), "")
        return {each.name: int(each.aliases[ALIAS]) for each in models if ALIAS in each.aliases}

    def add(self, name: str, run_id: str, tags: dict[str, str]) -> Version:
        """Register the model that the run logged under `tags[KEY]`."""
        place = self.client.get_run(run_id).info.experiment_id
        model, *_ = self.client.search_logged_models([place], f"tags.{KEY} = '{tags[KEY]}'")
        made = self.client.create_model_version(
            name, model.artifact_location, run_id, model.tags | tags, model_id=model.model_id
        )
        listed = json.dumps([{"name": name, "version": str(made.version)}])  # for the UI's table
        self.client.set_logged_model_tags(model.model_id, {"mlflow.modelVersions": listed})
        return Version.of(made)

    def tag(self, version: Version, key: str, value: str) -> None:
        self.client.set_model_version_tag(version.name, str(version.number), key, value)

    def promote(self, version: Version) -> None:
        self.client.set_registered_model_alias(version.name, ALIAS, str(version.number))

    def files(self, version: Version) -> set[str]:
        """Empty if they are gone. A store that does not answer is an error instead."""
        from mlflow.artifacts import list_artifacts

        place = self.client.get_model_version_download_uri(version.name, str(version.number))
        return {Path(each.path).name for each in list_artifacts(place, tracking_uri=store.opened())}

    def find(self, model: str) -> Version:
        """The version that a URI, or the path that training printed, stands for."""
        if named := re.fullmatch(r"models:/([^/@]+)([/@])([^/]+)/?", model):
            return self._named(*named.groups())
        if run := re.fullmatch(r"runs:/(\w+)(/model)?/?", model):
            found = self.of_run(run[1])
        else:
            path = Path(model).expanduser().resolve()
            file = path / "model" if path.is_dir() else path
            found = [v for v in self.versions() if v.tags.get(KEY) == key_of(v.run_id, file)]
        if not found:
            raise InputError(
                f"{model} is no registered model. `sweepkit list` shows them, as "
                "models:/NAME/VERSION."
            )
        return max(found, key=lambda version: version.created)

    def _named(self, name: str, mark: str, which: str) -> Version:
        everything = self.versions()
        if not (own := [version for version in everything if version.name == name]):
            hint = suggest(name, {version.name for version in everything}) if everything else ""
            raise InputError(f"No model is named {name!r}. {hint}")
        if mark == "@":
            number = self.client.get_registered_model(name).aliases.get(which)
        else:
            number = own[-1].number if which == "latest" else which
        if found := [version for version in own if str(version.number) == str(number)]:
            return found[0]
        kind, numbers = "alias" if mark == "@" else "version", (str(v.number) for v in own[-20:])
        raise InputError(f"{name} has no {kind} {which}. Its versions: {', '.join(numbers)}.")


def _all(search: Callable[..., Any], query: str) -> Iterator[Any]:
    yield from (page := search(query))
    while page.token:
        yield from (page := search(query, page_token=page.token))
