"""From a request to its answer, for `sweepkit serve` and for AWS Lambda."""

import base64
import json
from collections.abc import Mapping, Sequence
from typing import Any

from .images import BadImage
from .predictor import BAD_INPUT, Predictor
from .tables import BadRow

MAX_PIXELS = 64_000_000  # a small file can hold a huge image
MAX_BOXES = 100
MAX_ROWS = 10_000


def respond(predictor: Predictor, body: bytes, boxes: Sequence[str] = ()) -> tuple[int, Any]:
    """The HTTP status and the JSON value. `boxes` are texts such as "10,20,110,140"."""
    predictor.max_pixels = MAX_PIXELS
    try:
        if boxes and predictor.spec.windows != "objects":
            raise BadImage("only a model of points takes boxes")
        if predictor.spec.columns:
            return 200, _rows(predictor, body)
        if not body or body.startswith(b"--"):  # the start of a multipart form
            raise BadImage("send the image file itself as the body: curl --data-binary @photo.jpg")
        if boxes:
            return 200, predictor.predict_objects(body, _boxes(boxes))
        return 200, predictor.predict(body)
    except BAD_INPUT as error:
        return 400, {"error": str(error)}


def _rows(predictor: Predictor, body: bytes) -> Any:
    try:
        rows = json.loads(body, object_pairs_hook=_object)
    except (ValueError, RecursionError):
        raise BadRow("send JSON: an object with a value for each column, or a list") from None
    if not isinstance(rows, list):
        return predictor.predict(rows)
    if len(rows) > MAX_ROWS:
        raise BadRow(f"send at most {MAX_ROWS:,} rows at a time")
    answers = list(predictor.predict_many(rows))
    usable = any("error" not in answer for answer in answers)
    for number, (row, answer) in enumerate(zip(rows, answers, strict=True), 1):
        if not (usable and isinstance(row, dict | BadRow)):
            raise BadRow(f"row {number}: {answer['error']}")
    return answers


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any] | BadRow:
    """JSON allows a name twice, and Python would silently keep the last value."""
    row = dict(pairs)
    for name, value in pairs if len(row) < len(pairs) else ():
        if row[name] != value:
            return BadRow(f"the row has two values for the column {name!r}")
    return row


def _boxes(texts: Sequence[str]) -> list[list[float]]:
    try:
        numbers = [float(part) for text in texts for part in text.split(",")]
    except ValueError:
        raise BadImage("a box is four numbers: box=x1,y1,x2,y2") from None
    if len(numbers) > 4 * MAX_BOXES:
        raise BadImage(f"send at most {MAX_BOXES} boxes at a time")
    return [numbers[at : at + 4] for at in range(0, len(numbers), 4)]


def lambda_response(predictor: Predictor, event: Mapping[str, Any]) -> dict[str, Any]:
    """For an event from a function URL or API Gateway."""
    body = event.get("body") or ""
    query = event.get("multiValueQueryStringParameters") or event.get("queryStringParameters")
    boxes = (query or {}).get("box", [])
    try:
        raw = base64.b64decode(body) if event.get("isBase64Encoded") else body.encode()
    except ValueError:
        status, answer = 400, {"error": "the body is not valid base64"}
    else:
        status, answer = respond(predictor, raw, [boxes] if isinstance(boxes, str) else boxes)
    headers = {"Content-Type": "application/json"}
    return {"statusCode": status, "headers": headers, "body": json.dumps(answer)}
