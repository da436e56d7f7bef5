# SPDX-License-Identifier: BSD-3-Clause
"""Fixtures for every test in Python. integration/harness/__init__.py describes what they give."""

import shlex

import pytest
from harness import Lab
from harness.manual import reader  # noqa: F401

LOG_TAIL_LINES = 40


@pytest.fixture
def lab():
    with Lab() as lab:
        yield lab


@pytest.fixture(scope="module")
def module_lab():
    """A lab that a file's tests share, to start a target once for many small cases."""
    with Lab() as lab:
        yield lab


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """Shows with a failure what the test's last processes printed."""
    report = (yield).get_result()
    if not report.failed or report.when == "teardown":
        return
    for value in getattr(item, "funcargs", {}).values():
        for process in value.processes[-6:] if isinstance(value, Lab) else []:
            tail = process.log.splitlines()[-LOG_TAIL_LINES:]
            report.sections.append(("process", "\n".join([shlex.join(process.command), *tail])))
