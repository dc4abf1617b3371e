"""Files that the real sops encrypted."""

import base64
import json
import os
import socket
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import suppress

import pytest
import yaml

from forestay.delivery.render import memory_folders
from forestay.delivery.render.kustomize import build
from forestay.install.tools import install_program
from tests.support.rendering import chart_files, config_map, refusing
from tests.support.sops import AGE_KEY, ONLY_DATA, OTHER_KEY, OTHER_RECIPIENT, RECIPIENT, secret
from tests.support.waiting import eventually

PASSWORD = "hunter2-correct"


@pytest.fixture
def keys(rendering):
    return {
        "secretRef": rendering.add("Secret", "keys", {"age.agekey": f"# created: today\r\n{AGE_KEY}\r\n"})
    }


def decoded(manifest):
    return {key: base64.b64decode(text).decode() for key, text in manifest.body["data"].items()}


async def test_manifests_however_they_were_encrypted_and_saved(
    rendering, repository, encrypt, keys, tmp_path
):
    rule = {"mac_only_encrypted": True, "encrypted_regex": "stringData", "age": RECIPIENT}
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"creation_rules": [rule]}))

    def of(name, *options, **more):
        return encrypt(secret(name, password=PASSWORD), *options, **more)

    two = "# é 😀\n" + yaml.safe_dump_all([secret(name, password=PASSWORD) for name in "ab"])
    plain = yaml.safe_dump(secret("e", password=PASSWORD))
    repository.commit(
        {
            "1.yaml": encrypt(two, ONLY_DATA),
            "2.yaml": f"---\n{of('c', ONLY_DATA)}---\n# nothing\n---\n{of('d')}---\n{plain}",
            "3.json": encrypt(json.dumps(secret("f", password=PASSWORD)), name="a.json"),
            "4.yaml": of("g", ONLY_DATA).replace("\n", "\r\n").encode("utf-16"),
            "5.yaml": of("h", environment={"SOPS_CONFIG": str(tmp_path / "rules.yaml")}).replace(
                "name: h", "name: i"
            ),
        }
    )
    release = await rendering.release(decryption=keys)
    assert [each.body for each in release.objects] == [secret(name, password=PASSWORD) for name in "abcdefgi"]
    assert release.secret_strings == [PASSWORD]


async def test_generators_and_patches_leave_nothing_on_disk(
    rendering, repository, encrypt, keys, monkeypatch
):
    files = {
        "a.ini": f"[db]\npassword = {PASSWORD}\n",
        "a.txt": f"{PASSWORD}\r\n",
        "a.yaml": f"a: {PASSWORD}\n",
    }
    held = secret("held") | {
        "data": {"a": base64.b64encode(encrypt(PASSWORD, name="a.txt").encode()).decode()}
    }
    repository.commit(
        {name: encrypt(text, name=name) for name, text in files.items()}
        | {"a.env": encrypt(f"A={PASSWORD}\n", name="a.env").replace("\n", "\r\n")}
        | {"held.yaml": held, "patch.yaml": encrypt(secret("held", b=PASSWORD), ONLY_DATA)}
        | {
            "kustomization.yaml": {
                "resources": ["held.yaml"],
                "patches": [{"path": "patch.yaml"}],
                "secretGenerator": [{"name": "made", "files": list(files), "envs": ["a.env"]}],
            }
        }
    )
    folders, run = [], build.run_offline

    def watched(command, folder, limits):
        on_disk = [each for each in rendering.cache.rglob("*") if each.is_file()]
        assert not [each for each in on_disk if PASSWORD.encode() in each.read_bytes()]
        folders.append(folder)
        return run(command, folder, limits)

    monkeypatch.setattr(build, "run_offline", watched)
    held, made = (await rendering.release(decryption=keys)).objects
    assert decoded(made) == files | {"A": PASSWORD}
    assert (decoded(held), held.body["stringData"]) == ({"a": PASSWORD}, {"b": PASSWORD})
    assert [(each.is_relative_to("/dev/shm"), each.exists()) for each in folders] == [(True, False)]


async def test_a_values_file_and_the_errors_that_quote_it(rendering, repository, encrypt, keys):
    repository.commit(chart_files(template="a: {{ .Values.a }}") | {"v.yaml": encrypt({"a": PASSWORD})})
    source = {"chart": {"path": "chart", "values": ["v.yaml"]}, "decryption": keys}
    release = await rendering.release(**source)
    assert (release.objects[0].body["data"], release.secret_strings) == ({"a": PASSWORD}, [PASSWORD])
    repository.commit(chart_files(template="a: {{ fail .Values.a }}"))
    message = await rendering.failure("RenderFailed", **source)
    assert "***" in message and PASSWORD not in message


async def test_a_variable_in_a_secret_value_is_not_named(rendering, repository, encrypt, keys):
    repository.commit({"db.yaml": encrypt(secret(password="ab${hunter2}"), ONLY_DATA)})
    message = await rendering.failure("InvalidManifest", decryption=keys, variables={})
    assert "stringData.password" in message and "hunter2" not in message


@pytest.mark.parametrize("source", [{}, {"kustomize": {}}, {"path": "built"}])
async def test_the_quotes_that_sops_drops_do_not_change_a_variable(
    rendering, repository, encrypt, keys, source
):
    text = 'apiVersion: a/v1\nkind: Thing\nmetadata: {name: a}\ndata:\n  code: "${CODE}"\n  count: ${N}\n'
    files = {
        "plain/a.yaml": encrypt(text, ONLY_DATA),
        "built/kustomization.yaml": "resources: [../plain/a.yaml]",
    }
    repository.commit(files)
    source = {"path": "plain", "decryption": keys, "variables": {"CODE": "004", "N": "3"}} | source
    assert (await rendering.release(**source)).objects[0].body["data"] == {"code": "004", "count": 3}


def test_what_a_killed_process_left_in_memory_is_removed_at_the_next_start(rendering, tmp_path, monkeypatch):
    monkeypatch.setattr(memory_folders, "PLACE", str(tmp_path))
    in_use = memory_folders.MemoryFolder()
    script = f"""import os
from forestay.delivery.render import memory_folders
memory_folders.PLACE = {str(tmp_path)!r}
(memory_folders.MemoryFolder().path / "plain").touch()
os._exit(0)"""
    subprocess.run([sys.executable, "-c", script], check=True)
    [left] = tmp_path.glob("*/plain")
    rendering.restart()
    assert (left.parent.exists(), in_use.path.exists()) == (False, True)
    in_use.remove()


async def test_a_wrong_key_or_a_changed_file_applies_nothing(rendering, repository, encrypt, keys):
    text = encrypt(secret(password=PASSWORD), ONLY_DATA)
    repository.commit({"a.yaml": config_map("a"), "db.yaml": text})
    wrong = {"secretRef": rendering.add("Secret", "wrong", {"age.agekey": OTHER_KEY})}
    message = await rendering.failure("DecryptionFailed", decryption=wrong)
    assert "cannot decrypt db.yaml: no key of source.decryption fits" in message
    for changed in (text.replace("name: db", "name: other"), text.replace("password:", "other:")):
        repository.commit({"db.yaml": changed})
        assert "db.yaml: it was changed" in await rendering.failure("DecryptionFailed", decryption=keys)
    for data, problem in (({"key": AGE_KEY}, "has no key named"), ({"a.agekey": RECIPIENT}, "has no line")):
        unfit = {"secretRef": rendering.add("Secret", "unfit", data)}
        assert problem in await rendering.failure("DecryptionFailed", decryption=unfit)


async def test_what_an_operator_decrypts_stays_encrypted(rendering, repository, encrypt, keys):
    repository.commit({"a.yaml": encrypt(secret(password=PASSWORD) | {"kind": "SopsSecret"}, ONLY_DATA)})
    [kept] = (await rendering.release(decryption=keys)).objects
    assert kept.body["stringData"]["password"].startswith("ENC[")


async def test_key_groups_need_enough_keys(rendering, repository, encrypt, keys, tmp_path):
    rule = {"key_groups": [{"age": [RECIPIENT]}, {"age": [OTHER_RECIPIENT]}], "shamir_threshold": 2}
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"creation_rules": [rule]}))
    options = {"keys": (), "environment": {"SOPS_CONFIG": str(tmp_path / "rules.yaml")}}
    generator = {"secretGenerator": [{"name": "a", "envs": ["a.env"]}]}
    repository.commit(
        {"a.env": encrypt(f"A={PASSWORD}", name="a.env", **options), "kustomization.yaml": generator}
    )
    assert "no key" in await rendering.failure("DecryptionFailed", decryption=keys)
    rendering.add("Secret", "keys", {"a.agekey": AGE_KEY, "b.agekey": OTHER_KEY})
    assert decoded((await rendering.release(decryption=keys)).objects[0]) == {"A": PASSWORD}


@pytest.mark.parametrize("name", ["a.yaml", "a.json", "a.env", "a.ini"])
async def test_a_file_cannot_choose_an_address(rendering, repository, encrypt, server, name):
    with socket.create_server(("127.0.0.1", 0)) as named:
        named.setblocking(False)
        entry = {"vault_address": f"http://127.0.0.1:{named.getsockname()[1]}", "engine_path": "transit"}
        entry |= {"key_name": "k", "created_at": "2020-01-01T00:00:00Z", "enc": "vault:v1:x"}
        text = encrypt({"a.env": "A=b\n", "a.ini": "[a]\nb = c\n"}.get(name, '{"a": "b"}'), name=name)
        if name in ("a.env", "a.ini"):
            prefix = "sops_" if name == "a.env" else ""
            text += "".join(f"{prefix}hc_vault__list_0__map_{key}={value}\n" for key, value in entry.items())
        else:
            document = yaml.safe_load(text) if name == "a.yaml" else json.loads(text)
            document["sops"]["hc_vault"] = [entry]
            text = yaml.safe_dump(document) if name == "a.yaml" else json.dumps(document)
        repository.commit(
            {name: text, "kustomization.yaml": {"secretGenerator": [{"name": "a", "files": [name]}]}}
        )
        keys = {
            "secretRef": rendering.add(
                "Secret", "k", {"sops.vault-token": "t", "a.agekey": OTHER_KEY} | server.ca
            )
        }
        assert "vaultAddress" in await rendering.failure("DecryptionFailed", decryption=keys)
        message = await rendering.failure("DecryptionFailed", decryption=keys | {"vaultAddress": server.url})
        assert f"{server.url}/v1/transit/decrypt/k answered with HTTP 404" in message
        with pytest.raises(BlockingIOError):
            named.accept()


@pytest.fixture
def openpgp():
    """The environment of a keyring with one key, that key's fingerprint, and its export."""
    with tempfile.TemporaryDirectory() as home:  # the agent's socket needs a short path
        programs = install_program("gpg", "gnupg>=2.2").parent
        environment = {"GNUPGHOME": home, "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}

        def gpg(*arguments):
            command = ["gpg", "--batch", "--pinentry-mode=loopback", "--passphrase=", *arguments]
            return subprocess.run(command, env=environment, capture_output=True, check=True, text=True).stdout

        try:
            gpg("--quick-generate-key", "test@example.com", "rsa2048", "encr", "never")
            fingerprint = gpg("--list-keys", "--with-colons").partition("fpr:")[2].strip(":")[:40]
            yield environment, fingerprint, gpg("--export-secret-keys", "--armor")
        finally:
            subprocess.run(["gpgconf", "--kill", "all"], env=environment)


@pytest.mark.long
async def test_an_openpgp_key(rendering, repository, encrypt, openpgp):
    environment, fingerprint, exported = openpgp
    text = encrypt(secret(password=PASSWORD), keys=[f"--pgp={fingerprint}"], environment=environment)
    repository.commit({"db.yaml": text})
    keys = {"secretRef": rendering.add("Secret", "keys", {"sops.asc": exported.replace("\n", "\r\n")})}
    assert (await rendering.release(decryption=keys)).objects[0].body == secret(password=PASSWORD)


@pytest.fixture
def vault(tmp_path):
    """The address of a real Vault with a transit key, and the token `root`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [install_program("vault", "vault==2.0.1"), "server", "-dev", f"-dev-listen-address={address}"]
    options = {"env": {"HOME": str(tmp_path)}, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}

    def post(path, body):
        request = urllib.request.Request(f"http://{address}/v1/{path}", body, {"X-Vault-Token": "root"})
        with suppress(OSError), urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request):
            return True

    with subprocess.Popen([*command, "-dev-root-token-id=root"], **options) as process:
        try:
            eventually(lambda: post("sys/mounts/team/sops", b'{"type": "transit"}'))
            eventually(lambda: post("team/sops/keys/first", b"{}"))
            yield f"http://{address}"
        finally:
            process.kill()


@pytest.mark.long
async def test_a_key_in_vault(rendering, repository, encrypt, vault):
    options = {
        "keys": [f"--hc-vault-transit={vault}/v1/team/sops/keys/first"],
        "environment": {"VAULT_TOKEN": "root"},
    }
    repository.commit({"db.yaml": encrypt(secret(password=PASSWORD), **options)})
    keys = {
        "secretRef": rendering.add("Secret", "keys", {"sops.vault-token": "root\n"}),
        "vaultAddress": vault,
    }
    assert (await rendering.release(decryption=keys)).objects[0].body == secret(password=PASSWORD)
    assert vault in await rendering.failure("NotAllowed", decryption=keys, permit=refusing(vault))
    rendering.add("Secret", "keys", {"sops.vault-token": "wrong"})
    assert "refused the sops.vault-token" in await rendering.failure("AuthenticationFailed", decryption=keys)
