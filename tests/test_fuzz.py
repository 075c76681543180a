import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="sets caps on time and memory as Linux does")
def test_no_reader_breaks_on_hostile_input_or_reaches_a_cap():
    command = [sys.executable, "-m", "tests.fuzz", "--cases", "8"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
