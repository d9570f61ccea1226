"""Give the winner a name and a version, and the alias `best` if it has earned it."""

import math
from dataclasses import dataclass
from pathlib import Path

from sweepkit.config.schema import Config
from sweepkit.data.question import Question
from sweepkit.engine.workspace import Workspace
from sweepkit.search import contest
from sweepkit.search.contest import Challenger, Verdict
from sweepkit.search.naming import Subject, choose_name, fingerprints_of
from sweepkit.search.study import Study, name_of
from sweepkit.system import storage
from sweepkit.system.console import say
from sweepkit.tracking.versions import KEY, Registry, Version, key_of, model_name

VERDICT = "sweepkit.alias"  # the tag that says why a version took the alias, or did not
CLAIM = "sweepkit.claim"  # set just before it does


@dataclass(frozen=True)
class Registered:
    name: str
    version: int
    uri: str
    moved: bool  # whether this command gave it the alias
    best: int | None  # the version that has the alias now
    reason: str


def register(study: Study, workspace: Workspace, config: Config, run_id: str) -> Registered:
    """Each step is skipped if it has been done, so this can be repeated after a failure."""
    winner, shards, registry = study.metadata["winner"], workspace.shards, Registry()
    task, plain = workspace.task(config.with_values(winner["params"])), model_name(name_of(config))
    key, lock = key_of(run_id, Path(winner["model"])), f"{storage.digest(plain)}.lock"
    waiting = "Waiting for another sweep that is registering a model of this name."
    with storage.holding(storage.folder("sweeps") / lock, lambda: say(waiting)):
        own = next((each for each in registry.of_run(run_id) if each.tags.get(KEY) == key), None)
        if own is None:
            fingerprints = fingerprints_of(shards)
            name, subject = plain, Subject.of(task, fingerprints)
            if config.sweep.name:
                registry.reserve(name, subject.tags())
            else:
                name, why = choose_name(registry, plain, subject, fingerprints)
                if why:
                    say(f"This model is named {name}, since {why}. sweep.name sets another name.")
            own = registry.add(name, run_id, {KEY: key} | subject.tags() | _score_tags(study))
        # A version from before these tags was judged by the release that made it.
        if VERDICT in own.tags or contest.STANDING not in own.tags:
            verdict = Verdict(False, "this winner was registered before")
        else:
            new = Challenger(own, Question.of(task), study.goal, shards, str(config.data.source))
            verdict = _contend(registry, new)
            registry.tag(own, VERDICT, verdict.reason)
        holder = own if verdict.moves else registry.holder(own.name)
    best = holder.number if holder else None
    return Registered(own.name, own.number, own.uri, verdict.moves, best, verdict.reason)


def _score_tags(study: Study) -> dict[str, str]:
    winner, goal = study.metadata["winner"], study.goal
    value, baseline = (winner[kind]["val"][goal.metric] for kind in ("scores", "baselines"))
    ahead = (value > baseline if goal.maximize else value < baseline) or math.isnan(baseline)
    standing = contest.AHEAD if ahead else contest.NOT_AHEAD
    tags = {
        "metric": goal.metric,
        contest.STANDING: contest.BEATEN if winner.get("beats_baseline") else standing,
    }
    if target := study.metadata["target"]:
        tags["target"] = target
    loss = study.ranking()[0][1].get("val_loss", math.nan)
    return tags | ({"val_loss": repr(loss)} if math.isfinite(loss) else {})


def _contend(registry: Registry, new: Challenger) -> Verdict:
    """Sweeps on other machines share no lock, and a registry cannot swap an alias in one step.

    So each leaves a claim before it takes the alias, and looks for new claims afterwards. Of two
    that take it at once, at least the later sees the other, and puts the better one in place.
    """
    own = new.version

    def claims() -> list[Version]:
        return [each for each in registry.versions(own.name) if CLAIM in each.tags]

    settled = {each.number for each in (claims() if own.number > 1 else ())} | {own.number}
    holder, verdict = registry.holder(own.name), Verdict(True, "it is the first of its name")
    if holder and holder.number == own.number:
        return Verdict(True, "it won before an outage")
    while holder:
        if not (verdict := contest.judge(registry, new, holder)).moves:
            return verdict
        settled.add(holder.number)
        if (now := registry.holder(own.name)) and now.number == holder.number:
            break
        holder = now
    registry.tag(own, CLAIM, "true")
    registry.promote(own)
    for rival in claims():
        if rival.number not in settled:
            verdict = contest.judge(registry, new, rival)
            registry.promote(own if verdict.moves else rival)
            if not verdict.moves:
                break
    return verdict
