"""The commands that look at results and use models."""

from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def ui(port: Annotated[int, typer.Option(min=1, max=65535)] = 5000) -> None:
    """Open MLflow's UI on this store."""
    from sweepkit.tracking import ui

    ui.serve(port)
