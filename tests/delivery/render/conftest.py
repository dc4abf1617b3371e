import subprocess

import pytest

from tests.support.rendering import rendering
from tests.support.sops import encrypt
from tests.support.source_servers import authority, other_server, registry, server, source_tools, sshd

__all__ = ["authority", "encrypt", "other_server", "registry", "rendering", "server", "source_tools", "sshd"]


@pytest.fixture
def helm(tools, tmp_path):
    def run(*arguments):
        subprocess.run([tools / "helm", *arguments], capture_output=True, check=True, env={"HOME": tmp_path})

    return run
