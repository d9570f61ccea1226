"""What MLflow loads for a logged model: the predictor, from a data frame to a data frame."""

import sys
from pathlib import Path
from typing import Any

import pandas as pd

from sweepkit.deploy.models import open_model
from sweepkit.portable.predictor import Boxed, Predictor
from sweepkit.portable.tables import BadRow, match_names

_LAST: dict[str, Any] = {"warnings": [], "error": None}  # with their values in a row that has none


class Frames:
    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor

    def predict(self, frame: Any, params: Any = None) -> pd.DataFrame:
        """Answers for the rows of a table, or for rows with an `image` (bytes) and a `box`."""
        from mlflow import MlflowException

        if is_table := bool(self.predictor.spec.columns):
            items = self._rows(frame)
        else:
            rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
            items = [Boxed(row["image"], [row.get("box")]) for row in rows]
        answers = list(self.predictor.predict_many(items))
        failed = [(n, answer["error"]) for n, answer in enumerate(answers, 1) if "error" in answer]
        if failed and (len(failed) == len(answers) or not is_table):
            # MLflow's server answers this with 400.
            raise MlflowException.invalid_parameter_value("row {}: {}".format(*failed[0]))
        names = sorted({name: 0 for answer in answers for name in answer}, key=_LAST.__contains__)
        columns = {name: [each.get(name, _LAST.get(name)) for each in answers] for name in names}
        index = frame.index if isinstance(frame, pd.DataFrame) else None
        # With a gap, pandas would put NaN in a column, and that is not JSON.
        return pd.DataFrame(columns, index=index, dtype=object if failed else None)

    def _rows(self, given: Any) -> list[Any]:
        """From a frame, a row, a list of rows, or lists of values by column."""
        if isinstance(given, dict) and not any(map(pd.api.types.is_list_like, given.values())):
            given = [given]
        frame, names = pd.DataFrame(given), self.predictor.reader.names
        try:
            columns = [frame.iloc[:, at] for at in match_names(names, list(frame.columns))]
        except BadRow as error:
            return [error] * max(1, len(frame))
        # As a Python float, the 0.1 of a float32 would be 0.10000000149.
        cells = (
            list(x.array) if x.dtype in ("float32", "Float32") else x.tolist() for x in columns
        )
        return [dict(zip(names, row, strict=True)) for row in zip(*cells, strict=True)]


def _load_pyfunc(path: str) -> Frames:
    # Last on the path, so that a plug-in that is installed is the one that runs.
    wheels = (str(each) for each in Path(path).glob("wheels/*.whl"))
    sys.path += [
        w for w in wheels if not Path(w).name.startswith("sweepkit-") and w not in sys.path
    ]
    return Frames(open_model(Path(path)).predictor)
