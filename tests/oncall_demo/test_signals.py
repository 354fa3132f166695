"""How the demo stops."""

import subprocess
import sys

PROGRAM = """
import signal, time
from oncall_demo.signals import until_stopped

class InterruptedWhileFreed:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

with until_stopped():
    try:
        InterruptedWhileFreed()
        time.sleep(20)
        print("went on")
    finally:
        signal.raise_signal(signal.SIGINT)
        time.sleep(1.2)
        print("cleaned up")
"""


def test_a_ctrl_c_that_lands_in_a_finalizer_still_stops_it_and_a_second_one_spares_the_clean_up():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=False)
    assert (done.stdout, done.stderr, done.returncode) == ("cleaned up\n", "", 0)
