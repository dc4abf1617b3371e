"""Keys and signatures from the real ssh-keygen, gpg and cosign, and images to sign."""

import json
import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

from forestay.admission.policy.rules import CompiledPolicy, Rules
from forestay.api.policy import PolicySpec
from forestay.api.validation import field_errors
from forestay.install.tools import install_program

LONG_AGO = "20200101T000000"


def _run(*command, **options):
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def rules_of(*specs):
    specs = [{"namespaces": ["*"], **spec} for spec in specs]
    assert [field_errors(PolicySpec, spec) for spec in specs] == [[]] * len(specs)
    return Rules(CompiledPolicy(f"p{at}", PolicySpec.model_validate(spec)) for at, spec in enumerate(specs))


class GitKey(NamedTuple):
    public: str
    fingerprint: str
    settings: tuple[str, ...]

    def commit(self, repository, files=None):
        repository.commit(files)
        repository.git(*self.settings, "commit", "--amend", "--allow-empty", "--no-edit", "--gpg-sign")
        return repository.git("rev-parse", "HEAD")

    def tag(self, repository, name):
        repository.git(*self.settings, "tag", "--force", "--sign", "--message", "A release", name)


class GitKeys:
    def __init__(self, folder, ssh_keygen, gpg):
        self._folder, self._ssh_keygen, self._gpg = folder, ssh_keygen, gpg

    def ssh(self, name, kind="ed25519", *options):
        file = Path(tempfile.mkdtemp(dir=self._folder)) / "key"
        _run(self._ssh_keygen, "-q", "-t", kind, *options, "-N", "", "-C", name, "-f", file)
        fingerprint = _run(self._ssh_keygen, "-lf", file).split()[1]
        settings = ("gpg.format=ssh", f"gpg.ssh.program={self._ssh_keygen}", f"user.signingKey={file}")
        return GitKey(file.with_suffix(".pub").read_text(), fingerprint, _as_options(settings))

    def gpg(self, *arguments, at=None, **options):
        return _run(*self._gpg_command(at), *arguments, **options)

    def openpgp(self, name, kind="ed25519", *, expires="never", subkey_expires=None, at=None):
        """With `at`, the key is made and used at that time."""
        self.gpg("--quick-generate-key", name, kind, "cert" if subkey_expires else "sign", expires, at=at)
        if subkey_expires:
            self.gpg("--quick-add-key", self._fingerprints(name)[0], kind, "sign", subkey_expires, at=at)
        fingerprint = self._fingerprints(name)[-1]
        program = self._folder / f"gpg-{fingerprint}"
        program.write_text(f'#!/bin/sh\nexec {" ".join(self._gpg_command(at))} "$@"\n')
        program.chmod(0o700)
        settings = (f"gpg.program={program}", f"user.signingKey={fingerprint}")
        return GitKey(self.export(name), fingerprint, _as_options(settings))

    def export(self, *names):
        return self.gpg("--armor", "--export", *names) + "\n"

    def _fingerprints(self, name):
        lines = self.gpg("--with-colons", "--list-keys", f"={name}").splitlines()
        return [line.split(":")[9] for line in lines if line.startswith("fpr")]

    def _gpg_command(self, at):
        options = [f"--homedir={self._folder}", "--batch", "--pinentry-mode=loopback", "--passphrase="]
        return [str(self._gpg), *options, *([f"--faked-system-time={at}!"] if at else [])]


def _as_options(settings):
    return tuple(part for setting in settings for part in ("-c", setting))


@pytest.fixture(scope="session")
def git_keys(source_tools):
    gpg = Path(shutil.which("gpg") or install_program("gpg", "gnupg>=2.2"))
    with tempfile.TemporaryDirectory(prefix="keys-") as folder:  # the agent's socket needs a short path
        yield GitKeys(Path(folder), source_tools / "ssh-keygen", gpg)
        _run(gpg.with_name("gpgconf"), "--homedir", folder, "--kill", "gpg-agent")


class Images:
    """Pushes to one registry, and signs there. cosign is told to use no service of Sigstore's."""

    def __init__(self, registry, folder, tools):
        self.registry, self._folder, self._tools = registry, folder, tools
        self._cosign = install_program("cosign", "cosign==3.0.4")
        # Should it call another host all the same, the call ends at this registry.
        proxy = f"http://{registry}"
        self._environment = {
            "HOME": str(folder),
            "COSIGN_PASSWORD": "",
            "HTTPS_PROXY": proxy,
            "HTTP_PROXY": proxy,
        }

    def run(self, program, *arguments):
        path = self._cosign if program == "cosign" else self._tools / program
        return _run(path, *arguments, cwd=self._folder, env=self._environment)

    def key(self, name):
        """The public key of that name, which is made if it is new."""
        if not (self._folder / f"{name}.pub").exists():
            self.run("cosign", "generate-key-pair", f"--output-key-prefix={name}")
        return (self._folder / f"{name}.pub").read_text()

    def import_key(self, name, private_pem):
        (self._folder / f"{name}.pem").write_bytes(private_pem)
        self.run("cosign", "import-key-pair", f"--key={name}.pem", f"--output-key-prefix={name}")
        return self.key(name)

    def push(self, name_and_tag, files=None):
        """Push an image with new content, and return its digest. It is an artifact too, of these files."""
        with tempfile.TemporaryDirectory(dir=self._folder) as content:
            for name, body in ({"noise.txt": os.urandom(8).hex()} | (files or {})).items():
                Path(content, name).write_text(json.dumps(body))
            with tarfile.open(self._folder / "layer.tar", "w") as archive:
                archive.add(content, ".")
        pushed = self.run("crane", "append", "-f", "layer.tar", "-t", f"{self.registry}/{name_and_tag}")
        return pushed.rpartition("@")[2]

    def sign(self, name, digest, key, *, bundle=True):
        self.run("cosign", "sign", *self._offline(key, bundle), f"{self.registry}/{name}@{digest}")

    def attest(self, name, digest, key):
        (self._folder / "scan.json").write_text('{"passed": false}')
        predicate = ["--predicate=scan.json", "--type=https://example.com/scan"]
        self.run(
            "cosign", "attest", *self._offline(key, True), *predicate, f"{self.registry}/{name}@{digest}"
        )

    def signed(self, name_and_tag, key, files=None, **options):
        digest = self.push(name_and_tag, files)
        self.sign(name_and_tag.partition(":")[0], digest, key, **options)
        return digest

    def _offline(self, key, bundle):
        self.key(key)
        form = f"--new-bundle-format={str(bundle).lower()}"
        return [f"--key={key}.key", "--yes", "--use-signing-config=false", "--tlog-upload=false", form]


@pytest.fixture(scope="module")
def images(registry, tools, tmp_path_factory):
    return Images(registry, tmp_path_factory.mktemp("cosign"), tools)
