import subprocess
import sys

DROPS_REFERENCES = """
import sys, threading
from pathlib import Path
from sweepkit.cluster.session import ray_session

def drop():
    while references and not ended.is_set():
        references.pop()
        sum(range(100_000))  # keeps the interpreter's lock, as a collection does

ended, thread = threading.Event(), threading.Thread(target=drop)
with ray_session(Path(sys.argv[1])):
    import ray

    references = [ray.put(number) for number in range(3000)]
    thread.start()
ended.set()
print("ended")
"""


def test_the_driver_outlives_ray_while_another_thread_frees_its_objects(tmp_path):
    command = [sys.executable, "-c", DROPS_REFERENCES, tmp_path / "ray.log"]
    assert subprocess.check_output(command, text=True, timeout=120) == "ended\n"
