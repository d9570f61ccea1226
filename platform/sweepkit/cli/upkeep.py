"""The commands that look after a machine."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from sweepkit.cli.training import Json

app = typer.Typer()


@app.command()
def doctor(as_json: Json = False) -> None:
    """Try this machine's devices, DALI, storage and tracking store."""
    from sweepkit.cli.doctor import examine

    findings = []
    for finding in examine():
        findings.append(finding)
        if not as_json:
            print(f"{finding.status:<8}{finding.name:<16}{finding.detail}", flush=True)
    if as_json:
        print(json.dumps({"checks": [asdict(finding) for finding in findings]}))
    raise typer.Exit(int(any(finding.status == "failed" for finding in findings)))


@app.command()
def disk(
    clear: Annotated[bool, typer.Option("--clear", help="Remove what can be rebuilt.")] = False,
    as_json: Json = False,
) -> None:
    """Show what SWEEPKIT_HOME holds."""
    from sweepkit.cli import disk
    from sweepkit.system import storage

    freed = disk.clear() if clear else 0
    parts = disk.parts()
    if as_json:
        result = {"home": str(storage.home()), "parts": [asdict(part) for part in parts]}
        print(json.dumps(result | {"freed": freed}))
        return
    print(storage.home())
    for part in parts:
        fate = "rebuildable" if part.rebuildable else "kept"
        print(f"{part.size / 1e6:>12,.1f} MB  {part.name:<12}{fate:<13}{part.holds}")
    spare = sum(part.size for part in parts if part.rebuildable)
    print(f"Freed {freed / 1e6:,.1f} MB." if clear else f"--clear frees {spare / 1e6:,.1f} MB.")
