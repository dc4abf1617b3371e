"""Keys as people paste them into a Policy."""

import base64
import hashlib
import itertools
import json
import textwrap

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from forestay.api.keys.reading import read_keys
from forestay.api.policy import PolicySpec
from forestay.api.validation import field_errors

PASTED = {
    "as printed": lambda text: text,
    "without the last line break": str.strip,
    "from Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "from a web page": lambda text: text.replace(" ", "\xa0"),
    "indented": lambda text: "\n" + textwrap.indent(text, "    "),
    "folded by YAML": lambda text: " ".join(text.split()),
    "with a comment": lambda text: f"# The release key\n{text}\n",
}


@pytest.fixture(scope="module")
def texts(git_keys, images):
    openpgp = git_keys.openpgp("Pasted <pasted@example.com>").public
    commented = git_keys.gpg("--armor", "--comment=made with my mail program", "--export", "pasted@")
    return {
        "ssh": git_keys.ssh("me@laptop").public,
        "openpgp": openpgp,
        "commented": commented,
        "cosign": images.key("a"),
    }


def fingerprints(text):
    return [key.fingerprints for key in read_keys(text)]


def errors(*keys, **rule):
    spec = {"namespaces": ["a"], "signatures": [{"keys": [*keys], **(rule or {"sources": ["*"]})}]}
    return [f"{each.field}: {each.message}" for each in field_errors(PolicySpec, spec)]


@pytest.mark.parametrize("how", PASTED)
def test_a_key_is_the_same_however_it_was_pasted(texts, how):
    for text in texts.values():
        assert fingerprints(PASTED[how](text)) == fingerprints(text)
    assert fingerprints(texts["commented"]) == fingerprints(texts["openpgp"])


def test_keys_out_of_json_and_several_in_one_text(texts, git_keys):
    for kind in ("cosign", "openpgp"):
        assert fingerprints(json.dumps(texts[kind])[1:-1]) == fingerprints(texts[kind])
    assert len(read_keys("\n".join(texts.values()))) == 4
    git_keys.openpgp("Second <second@example.com>")
    names = [key.name for key in read_keys(git_keys.export("pasted@", "second@"))]
    assert names == ["Pasted <pasted@example.com>", "Second <second@example.com>"]


def test_the_forms_of_an_ssh_key(texts):
    kind, data, _ = texts["ssh"].split()
    wrapped = "\n".join(textwrap.wrap(data, 40))
    forms = {
        f"{kind} {data}": "",
        f"{kind} {data} my old laptop": "my old laptop",
        f'a@example.com namespaces="git,file" {kind} {data} laptop': "a@example.com",
        f'---- BEGIN SSH2 PUBLIC KEY ----\nComment: "a: b"\n{wrapped}\n---- END SSH2 PUBLIC KEY ----': "",
    }
    for text, name in forms.items():
        [key] = read_keys(text)
        assert ([key.fingerprints], key.name) == (fingerprints(texts["ssh"]), name)


def test_what_cannot_be_read_is_refused_and_not_quoted(texts, git_keys):
    ssh, cosign, openpgp = texts["ssh"], texts["cosign"], texts["openpgp"]
    lines = openpgp.splitlines()
    refused = {
        "": "must be a public key as text",
        "cosign.pub": "must be a public key as text",
        base64.b64encode(cosign.encode()).decode(): "must be a public key as text",
        git_keys.gpg("--armor", "--export-secret-keys", "pasted@"): "this is a private one",
        cosign.replace("PUBLIC KEY", "ENCRYPTED SIGSTORE PRIVATE KEY"): "this is a private one",
        cosign.replace("PUBLIC KEY", "CERTIFICATE"): "this is a CERTIFICATE",
        cosign[:100]: "END line is missing",
        cosign[:60] + cosign[68:]: "must be a whole public key",
        "\n".join(lines[:3] + lines[-1:]): "OpenPGP",
        git_keys.openpgp("Weak", "dsa2048").public: "Ed25519, ECDSA, or RSA",
        ssh[:60]: "cut short",
        f"{ssh.strip()} {ssh}": "a line of its own",
        f"* cert-authority {ssh}": "certificate authorities",
        f'a namespaces="file" {ssh}': "must have git among its namespaces",
        f'a valid-before="soon" {ssh}': "YYYYMMDD",
    }
    for text, advice in refused.items():
        [error] = errors(text)
        assert error.startswith("signatures[0].keys[0]: ") and advice in error, text
        assert len(error) < 300 and (len(text) < 40 or text[-60:-30] not in error)


def test_a_damaged_openpgp_key_is_refused_with_advice_or_is_still_that_key(texts):
    first, _, *data, _, last = texts["openpgp"].splitlines()
    whole = base64.b64decode("".join(data))
    for place, value in itertools.product(range(len(whole)), (0x00, 0x8B, 0xFF)):
        damaged = base64.b64encode(whole[:place] + bytes([value]) + whole[place + 1 :]).decode()
        try:
            assert fingerprints(f"{first}\n\n{damaged}\n{last}") == fingerprints(texts["openpgp"])
        except ValueError as error:
            assert str(error).startswith("must be ")


def test_a_rule_needs_one_subject_and_keys_that_can_sign_it(texts):
    assert errors(*texts.values()) == errors(texts["cosign"], images=["*"]) == []
    assert "must be a cosign key" in errors(texts["ssh"], images=["*"])[0]
    assert "set either" in errors(texts["cosign"], images=["*"], sources=["*"])[0]
    assert "set sources or images" in errors(texts["cosign"], sources=None)[0]
    assert errors() and errors(texts["cosign"], images=[]) and errors(texts["cosign"], images=["redis:7"])


async def test_a_signature_of_a_hardware_key(examined):
    """No such device is at hand, so this one is put together as OpenSSH's PROTOCOL.u2f describes it."""

    def wire(*parts):
        return b"".join(len(part).to_bytes(4) + part for part in parts)

    def sha256(data):
        return hashlib.sha256(data).digest()

    private, kind, state = Ed25519PrivateKey.generate(), b"sk-ssh-ed25519@openssh.com", b"\x01\0\0\0\x07"
    blob = wire(kind, private.public_key().public_bytes_raw(), b"ssh:")
    signed = b"SSHSIG" + wire(b"git", b"", b"sha256", sha256(b"text"))
    inner = wire(kind, private.sign(sha256(b"ssh:") + state + sha256(signed))) + state
    body = base64.b64encode(b"SSHSIG\0\0\0\1" + wire(blob, b"git", b"", b"sha256", inner))
    signature = b"-----BEGIN SSH SIGNATURE-----\n%s\n-----END SSH SIGNATURE-----\n" % body
    key = f"{kind.decode()} {base64.b64encode(blob).decode()}"
    assert (await examined(key, b"text", signature)).signers
    assert not (await examined(key, b"other", signature)).signers
