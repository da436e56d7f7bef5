# SPDX-License-Identifier: BSD-3-Clause
"""Child processes that log to a file and never outlive their parent."""

import os
import shlex
import subprocess
import time

# Seconds. Only a failing test waits this long.
PATIENCE = 120


def wait_until(condition, what, timeout=PATIENCE):
    """Polls until the condition gives a true value, and returns that."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.02)
    return value


class Process:
    """A running command. The kernel kills it when the thread that started it ends."""

    def __init__(self, command, log_path, env=None, cwd=None):
        self.command = [str(word) for word in command]
        self.log_path = log_path
        with open(log_path, "ab") as log:
            self._child = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", "--", *self.command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                env={**os.environ, **(env or {})},
                cwd=cwd,
            )
        self.pid = self._child.pid

    @property
    def running(self):
        return self._child.poll() is None

    @property
    def log(self):
        """All that it has printed so far, on both streams."""
        return self.log_path.read_text(errors="replace")

    def wait(self, timeout=PATIENCE):
        """Returns the exit status, or minus the signal that ended it."""
        return self._child.wait(timeout)

    def finish(self, timeout=PATIENCE):
        """Waits for a successful end, and returns the output."""
        status = self.wait(timeout)
        if status != 0:
            raise RuntimeError(f"{shlex.join(self.command)} gave {status}:\n{self.log[-4000:]}")
        return self.log

    def signal(self, number):
        self._child.send_signal(number)

    def kill(self):
        self._child.kill()
        self._child.wait()

    def stop(self, timeout=PATIENCE):
        """Sends SIGTERM and returns the exit status."""
        self._child.terminate()
        return self.wait(timeout)
