import subprocess
import sys

WITHOUT_THE_COMPILER = """
import sys, torch
from sweepkit.system import process
from sweepkit.system.startup import preload
process.own()
preload("timm")
assert "torch._dynamo" not in sys.modules
assert sys.modules["torchvision.ops.roi_align"].is_compile_supported("cpu")
assert torch.compile(abs, backend="eager")(-1) == 1
preload("wave")  # hides the compiler's objects from the collector
"""


def test_timm_comes_without_the_compiler_can_still_reach_it_and_exits_in_silence():
    command = [sys.executable, "-c", WITHOUT_THE_COMPILER]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
