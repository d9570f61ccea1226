"""Keep the libraries from calling out, and secrets out of messages and records."""

import os
import re

# Each library reads these when it is imported, and child processes inherit them.
SILENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
}
SECRET_NAME = re.compile(r"SECRET|TOKEN|PASSW|CREDENTIAL|_KEY$|_KEY_ID$", re.IGNORECASE)
URI_LOGIN = re.compile(r"(?<=://)[^/\s]*@")
URI_QUERY = re.compile(r"(://[^\s?]+\?)[^\s'\"]+")


def switch_off_telemetry() -> None:
    os.environ.update(SILENT)
    # Without credentials an S3 client asks the cloud's metadata address. On a machine whose role
    # grants access, set this to false.
    os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")


def redact(text: str) -> str:
    """`text` without the logins and queries of URIs, or the values of secret variables."""
    for name, value in os.environ.items():
        if len(value) >= 8 and SECRET_NAME.search(name):
            text = text.replace(value, "***")
    return URI_QUERY.sub(r"\1***", URI_LOGIN.sub("***@", text))
