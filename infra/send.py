"""What `make submit` runs. `ray submit` hands its arguments to a shell unquoted: this quotes them.

They arrive in the environment, which no shell rewrites.
"""

import os
import shlex
import sys
from pathlib import Path

if __name__ == "__main__":
    try:
        words = [os.environ["CONFIG"], *shlex.split(os.environ["WORDS"])]
    except ValueError as error:
        print(f"Error: ARGS: {error}. Quote each override as a shell would.", file=sys.stderr)
        sys.exit(2)
    if data := os.environ.get("DATA"):
        words.insert(1, f"data.source={data}")
    ray, script = Path(sys.executable).with_name("ray"), Path(__file__).with_name("submit.py")
    os.execv(ray, [ray, "submit", os.environ["CLUSTER"], script, "--", *map(shlex.quote, words)])
