"""SIGTERM while the image's command starts, as the first process of a namespace of its own."""

import subprocess
import sys

import pytest

from forestay.install.image.build import _COMMAND
from tests.support.processes import as_first_process

SURVIVED = 99
SIGNAL_AT_IMPORT = """
import os, signal, sys

def hook(event, arguments):
    if event == "import" and arguments[0] == {module!r}:
        assert os.getpid() == 1
        os.kill(1, signal.SIGTERM)
        os._exit({survived})

sys.addaudithook(hook)
"""
FILES = ("tls-cert", "tls-key", "tls-ca", "etcd-ca", "etcd-cert", "etcd-key", "record-key")
SERVE = ["serve", "--etcd-servers=unused", "--cache-dir=.", *(f"--{name}-file={__file__}" for name in FILES)]
SETUP = ["setup", "--lifetime=6h", "--authority-lifetime=6h", "--settle-time=1h"]


@pytest.mark.parametrize(
    ("arguments", "module"),
    [
        (["--version"], "typer"),
        ([*SERVE, "--role=api", "--shutdown-delay=10"], "forestay.server.wiring"),
        ([*SERVE, "--role=controllers"], "forestay.server.wiring"),
        (SETUP, "forestay.install.setup.service"),
        (["store", "join", "--", "--name=a"], "forestay.storage.joining"),
    ],
    ids=["any", "api", "controllers", "setup", "join"],
)
def test_sigterm_ends_a_command_that_is_still_importing(arguments, module):
    script = SIGNAL_AT_IMPORT.format(module=module, survived=SURVIVED) + _COMMAND.decode()
    command = [*as_first_process(), sys.executable, "-c", script, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (143, "")
