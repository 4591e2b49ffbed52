import subprocess
import sys

import pytest

_BY_STEPS = """
import edge.cli, trainer.loop
trainer.loop.Run.progress = property(lambda run: min(run.steps / {steps}, 1))
edge.cli.main()
"""


@pytest.fixture(scope="session")
def train_for():
    """`flawbox train` by a clock that counts steps, so that a slow machine learns as much."""

    def run(steps, *arguments):
        command = [sys.executable, "-c", _BY_STEPS.format(steps=steps), "train", *arguments]
        done = subprocess.run(
            [*map(str, command), "--minutes=1"], capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stderr
        return done

    return run
