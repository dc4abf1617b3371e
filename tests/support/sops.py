"""Encrypt files with the real sops. The keys are made of one repeated byte, and guard nothing."""

import subprocess

import pytest
import yaml

AGE_KEY = "AGE-SECRET-KEY-1V9SKZCTPV9SKZCTPV9SKZCTPV9SKZCTPV9SKZCTPV9SKZCTPV9SSC2RLUX"
RECIPIENT = "age1gpy4qtde9j3rgtpljtdvt4k70jzakh04gpa9kjvkecul9mahaqnspp4r62"
OTHER_KEY = "AGE-SECRET-KEY-1VF3XYCNZVF3XYCNZVF3XYCNZVF3XYCNZVF3XYCNZVF3XYCNZVF3Q4UYCFW"
OTHER_RECIPIENT = "age1ff8cen0pnrtxaxd5cq2yrz3jy08z2mycjq9wff5prlgs7l4cfskq59vhv0"
ONLY_DATA = "--encrypted-regex=^(data|stringData)$"


def secret(name="db", **data):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}


@pytest.fixture
def encrypt(tools, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sops")

    def encrypt(content, *options, name="file.yaml", keys=(f"--age={RECIPIENT}",), environment=None):
        (folder / name).write_text(content if isinstance(content, str) else yaml.safe_dump(content))
        command = [tools / "sops", "encrypt", *keys, *options, name]
        environment = {"HOME": str(folder), **(environment or {})}
        return subprocess.run(
            command, cwd=folder, env=environment, check=True, capture_output=True
        ).stdout.decode()

    return encrypt
