"""python predict.py FILE...: a JSON line for each image, or for each row of a CSV file."""

import json
import sys
from pathlib import Path

from predictor.exported import load
from predictor.grid import BadTable, read_csv
from predictor.tables import BadRow


def inputs_of(file: str, columns: list[str]) -> list[tuple[str, object]]:
    if not columns:
        return [(file, file)]
    try:
        return [(f"{file}:{line}", row) for line, row in read_csv(Path(file), columns)]
    except BadTable as error:
        return [(file, BadRow(str(error)))]


def main(files: list[str]) -> int:
    model, failed, warned = load(), 0, 0
    inputs = [each for file in files for each in inputs_of(file, model.reader.names)]
    answers = model.predict_many(item for _, item in inputs)
    for (name, _), answer in zip(inputs, answers, strict=True):
        print(json.dumps({"input": name, **answer}))
        failed += "error" in answer
        warned += "warnings" in answer
    for count, what in ((warned, "have warnings"), (failed, "could not be used")):
        if count:
            print(f"{count:,} of {len(inputs):,} inputs {what}.", file=sys.stderr)
    return 2 if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
