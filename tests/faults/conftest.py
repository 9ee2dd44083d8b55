"""Real child processes, for faults that cannot be staged inside the test runner."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import egd

collect_ignore_glob = [] if os.name == "posix" else ["test_*.py"]

# A runner started in the background ignores SIGINT, and its children would inherit that.
PRELUDE = """\
import os, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
import numpy as np
import egd
"""
PATIENCE = 300  # seconds; only a hang takes this long


class Python:
    """Starts scripts in a test's directory, and kills those that are left at its end."""

    def __init__(self, directory):
        self.directory, self.children = directory, []
        self.environment = os.environ | {"PYTHONPATH": str(Path(egd.__file__).parents[1])}

    def start(self, *pieces, **variables):
        script = self.directory / f"script_{len(self.children)}.py"
        script.write_text(PRELUDE + "".join(map(textwrap.dedent, pieces)))
        child = subprocess.Popen(
            [sys.executable, "-u", "-X", "faulthandler", script],
            cwd=self.directory,
            env=self.environment | {name: str(value) for name, value in variables.items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.children.append(child)
        return child

    def finish(self, child):
        """Return what a child printed, once it has ended without an error or a warning."""
        output, errors = child.communicate(timeout=PATIENCE)
        assert (child.returncode, errors) == (0, ""), errors
        return output.strip()

    def run(self, *pieces, **variables):
        return self.finish(self.start(*pieces, **variables))


@pytest.fixture
def python(tmp_path):
    runner = Python(tmp_path)
    yield runner
    for child in runner.children:
        with child:
            child.kill()
