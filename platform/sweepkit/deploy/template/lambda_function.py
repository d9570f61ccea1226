"""AWS Lambda's handler, `lambda_function.lambda_handler`, for a function URL or API Gateway."""

from typing import Any

from predictor.exported import load
from predictor.web import lambda_response

MODEL = load()


def lambda_handler(event: dict[str, Any], context: object = None) -> dict[str, Any]:
    return lambda_response(MODEL, event)
