import subprocess
import sys

COLLECTS_REFERENCES = """
import sys, threading
from pathlib import Path
from sweepkit.cluster.session import ray_session

def collect():
    while references and not ended.is_set():
        cycle = [references.pop()]
        cycle.append(cycle)
        del cycle
        [[] for _ in range(20_000)]  # enough to set a collection off

ended, thread = threading.Event(), threading.Thread(target=collect)
with ray_session(Path(sys.argv[1])):
    import ray

    references = [ray.put(number) for number in range(3000)]
    thread.start()
ended.set()
print("ended")
"""


def test_the_driver_outlives_ray_while_another_thread_collects_its_objects(tmp_path):
    command = [sys.executable, "-c", COLLECTS_REFERENCES, tmp_path / "ray.log"]
    assert subprocess.check_output(command, text=True, timeout=120) == "ended\n"
