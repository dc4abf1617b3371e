import os
import subprocess
import sys

import pytest

SKIPS = """
import pytest
from tests.support.prerequisites import skip_as_unobtainable

@pytest.fixture
def program():
    pytest.skip("needs a program")

def test_by_fixture(program): pass

@pytest.mark.skipif(True, reason="needs a program")
def test_by_mark(): pass

def test_by_call():
    pytest.skip("needs a program")

def test_unobtainable():
    skip_as_unobtainable("needs another kernel")
"""


@pytest.mark.parametrize(("setting", "summary"), [("", "5 skipped"), ("1", "1 failed, 1 skipped, 3 errors")])
def test_where_skips_are_forbidden_only_the_unobtainable_is_skipped(pytestconfig, tmp_path, setting, summary):
    (tmp_path / "test_skips.py").write_text(SKIPS)
    (tmp_path / "test_import.py").write_text("import pytest\npytest.importorskip('no_such_library')\n")
    options = ["-q", "-p", "tests.support.prerequisites", "--continue-on-collection-errors"]
    changes = {"PYTHONPATH": str(pytestconfig.rootpath), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    result = subprocess.run(
        [sys.executable, "-m", "pytest", *options],
        cwd=tmp_path,
        env=os.environ | changes | {"FORESTAY_TEST_NO_SKIPS": setting},
        capture_output=True,
        text=True,
    )
    assert result.stdout.splitlines()[-1].startswith(f"{summary} in ")
    assert bool(result.returncode) == bool(setting)
