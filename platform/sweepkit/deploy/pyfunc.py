"""What MLflow loads for a logged model: the predictor, from a data frame to a data frame."""

import sys
from pathlib import Path
from typing import Any

import pandas as pd

from sweepkit.deploy.models import open_model
from sweepkit.portable.predictor import Boxed, Predictor


class Frames:
    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor

    def predict(self, frame: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """Answers for the rows of a table, or for rows with an `image` (bytes) and a `box`."""
        from mlflow import MlflowException

        items: list[Any] = frame.astype(object).where(frame.notna(), None).to_dict("records")
        if not self.predictor.spec.columns:
            items = [Boxed(row["image"], [row.get("box")]) for row in items]
        answers = list(self.predictor.predict_many(items))
        for number, answer in enumerate(answers, 1):
            if "error" in answer:  # MLflow's server answers this with 400
                raise MlflowException.invalid_parameter_value(f"row {number}: {answer['error']}")
        return pd.DataFrame(answers, index=frame.index)


def _load_pyfunc(path: str) -> Frames:
    # Last on the path, so that a plug-in that is installed is the one that runs.
    wheels = (str(each) for each in Path(path).glob("wheels/*.whl"))
    sys.path += [
        w for w in wheels if not Path(w).name.startswith("sweepkit-") and w not in sys.path
    ]
    return Frames(open_model(Path(path)).predictor)
