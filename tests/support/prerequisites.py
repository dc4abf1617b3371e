"""With FORESTAY_TEST_NO_SKIPS set, as `.ci/run` does, a test that would skip fails instead.

Otherwise a broken prerequisite, such as a node that no longer starts, would leave a run green with a part of
the product untested. Only what no installation or setting could give this machine is still a reason to skip.
"""

import os

import pytest

_UNOBTAINABLE = "not to be had here: "


def skip_as_unobtainable(reason):
    """For what depends on the kernel, on privileges, or on files that are no part of the project."""
    __tracebackhide__ = True
    pytest.skip(_UNOBTAINABLE + reason)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _judged((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _judged((yield))


def _judged(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("FORESTAY_TEST_NO_SKIPS"):
        path, line, reason = report.longrepr
        if _UNOBTAINABLE not in reason:
            report.outcome = "failed"
            report.longrepr = f"{path}:{line}: FORESTAY_TEST_NO_SKIPS forbids this skip. {reason}"
    return report
