"""python predict.py FILE...: a JSON line for each image, or for each row of a CSV file."""

import csv
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from predictor.exported import load


def rows(file: str) -> Iterator[tuple[str, object]]:
    with Path(file).open(encoding="utf-8-sig", newline="") as text:
        table = csv.DictReader(text)
        for row in table:
            yield (
                f"{file}:{table.line_num}",
                {k.strip(): (v or "").strip() for k, v in row.items() if k},
            )


def main(files: list[str]) -> int:
    model, code = load(), 0
    inputs = [
        each for file in files for each in (rows(file) if model.spec.columns else [(file, file)])
    ]
    answers = model.predict_many(item for _, item in inputs)
    for (name, _), answer in zip(inputs, answers, strict=True):
        print(json.dumps({"input": name, **answer}))
        code = 2 if "error" in answer else code
    return code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
