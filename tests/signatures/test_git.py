"""Signed commits and tags, and all that they lead to."""

import pytest

from forestay.admission.policy.signed_sources import check_origins, demands_on
from forestay.api.signatures import Origin
from tests.support.rendering import chart_files, config_map, names
from tests.support.repository import Repository
from tests.support.signing import LONG_AGO, rules_of

FILES = {"a.yaml": config_map("a")}


@pytest.fixture(scope="module")
def alice(git_keys):
    return git_keys.ssh("alice@example.com")


@pytest.fixture(scope="module")
def bob(git_keys):
    return git_keys.openpgp("Bob <bob@example.com>")


@pytest.fixture
def other(tmp_path):
    return Repository(tmp_path / "other.git")


def signed_by(*keys, sources=("*",), **spec):
    texts = [getattr(key, "public", key) for key in keys]
    return rules_of({"signatures": [{"sources": [*sources], "keys": texts}], **spec})


@pytest.mark.parametrize(
    "kind",
    [
        "ssh ed25519",
        "ssh rsa",
        "ssh ecdsa",
        "ssh ecdsa -b 521",
        "openpgp ed25519",
        "openpgp rsa2048",
        "openpgp nistp384",
        "openpgp brainpoolP256r1",
    ],
)
async def test_a_commit_needs_a_signature_by_a_listed_key(renders, repository, git_keys, alice, bob, kind):
    tool, *options = kind.split()
    key = getattr(git_keys, tool)(kind, *options)
    commit = key.commit(repository, FILES)
    [signer] = await renders.signers(signed_by(alice, bob, key))
    assert (signer.key, signer.name, signer.subject) == (key.fingerprint, kind, repository.url)
    refusal = await renders.refusal(signed_by(alice, bob))
    assert f"signed by {key.fingerprint}, which the rule does not list" in refusal and commit in refusal
    repository.commit({"b.yaml": config_map("b")})
    assert "the commit has no signature" in await renders.refusal(signed_by(key))


async def test_a_signature_that_was_copied_onto_another_commit(renders, repository, alice, bob):
    for key in (alice, bob):
        key.commit(repository, FILES)
        signed = repository.git("cat-file", "commit", "HEAD")
        trees = (
            repository.git("rev-parse", "HEAD^{tree}"),
            repository.git("rev-parse", repository.commit({"a.yaml": config_map("evil")}) + "^{tree}"),
        )
        (file := repository.path / ".git/copied").write_text(signed.replace(*trees) + "\n")
        repository.git("update-ref", "HEAD", repository.git("hash-object", "-w", "-t", "commit", file))
        assert "has a signature that is not valid" in await renders.refusal(signed_by(key))


async def test_a_repository_with_sha_256(renders, tmp_path, alice):
    repository = Repository(tmp_path / "new")
    (repository.path / ".git").rename(tmp_path / "unused")
    repository.git("init", "--object-format=sha256", "--initial-branch=main")
    commit = alice.commit(repository, FILES)
    assert await renders.signers(signed_by(alice), repoURL=repository.url, revision=commit)


async def test_a_signed_tag_vouches_for_its_commit_until_it_is_moved(
    renders, rendering, repository, alice, bob
):
    for key, tag in ((alice, "v1"), (bob, "v2")):
        rendering.restart()
        commit = repository.commit({"a.yaml": config_map(tag)})
        key.tag(repository, tag)
        for revision in (tag, f"refs/tags/{tag}", commit):
            [signer] = await renders.signers(signed_by(alice, bob), revision=revision)
            assert signer.key == key.fingerprint
    repository.commit({"a.yaml": config_map("evil")})
    repository.git("tag", "--force", "--annotate", "--message", "Moved", "v2")
    refusal = await renders.refusal(signed_by(alice, bob), revision="v2")
    assert "the commit has no signature, and the tag v2 has no signature" in refusal
    repository.git("update-ref", "refs/tags/v3", repository.git("rev-parse", "v1"))
    assert "the tag v3 was made for another name" in await renders.refusal(signed_by(alice), revision="v3")


async def test_an_expired_key_counts_for_nothing_whatever_time_the_signature_claims(
    renders, repository, git_keys, alice
):
    old = git_keys.openpgp("Old", expires="1d", at=LONG_AGO)
    for key in (old, git_keys.openpgp("Old subkey", subkey_expires="1d", at=LONG_AGO)):
        key.commit(repository, FILES)
        assert f"({key.fingerprint}), which expired on 2020-01-02" in await renders.refusal(signed_by(key))
    old.commit(repository)
    git_keys.gpg("--quick-set-expire", old.fingerprint, "1y")
    renewed = git_keys.export(old.fingerprint)
    assert await renders.signers(signed_by(renewed))
    assert await renders.signers(signed_by(old, renewed)) and await renders.signers(signed_by(renewed, old))
    alice.commit(repository)
    assert "expired on 2020-01-02" in await renders.refusal(
        signed_by(f'a valid-before="20200102" {alice.public}')
    )


async def test_a_revoked_key_and_a_weak_hash(renders, repository, git_keys, examined):
    key = git_keys.openpgp("Dave", "rsa2048")
    key.commit(repository, FILES)
    message = b"a\nb\n"

    def sign(*options):
        return git_keys.gpg("-au", key.fingerprint, *options, input=message.decode()).encode() + b"\n"

    good = sign("-b")
    for signature in (good, sign("-b", "--textmode")):
        assert (await examined(key.public, message, signature)).signers
    inline = sign("-s").replace(b"PGP MESSAGE", b"PGP SIGNATURE")
    expired = git_keys.openpgp("Brief", at=LONG_AGO)
    brief = git_keys.gpg("-bau", expired.fingerprint, "--default-sig-expire=1d", input="a\nb\n", at=LONG_AGO)
    for signature in (sign("-b", "--digest-algo=SHA1"), good + good, good[:200], inline, brief.encode()):
        found = await examined(key.public + expired.public, message, signature)
        assert not found.signers and "is not valid" in found.cause
    git_keys.gpg("--command-fd=0", "--edit-key", "=Dave", input="revkey\ny\n1\n\ny\nsave\n")
    assert "which was revoked" in await renders.refusal(signed_by(git_keys.export("=Dave")))
    for texts in ((key, git_keys.export("=Dave")), (git_keys.export("=Dave"), key)):
        assert "which was revoked" in await renders.refusal(signed_by(*texts))


async def test_a_subkey_signs_until_it_is_revoked(renders, repository, git_keys):
    key = git_keys.openpgp("Carol", subkey_expires="never", at=LONG_AGO)
    key.commit(repository, FILES)
    release = await renders.release(signed_by(key))
    superseded = "key 1\nrevkey\ny\n2\n\ny\nsave\n"
    git_keys.gpg("--command-fd=0", "--edit-key", "=Carol", input=superseded)
    revoked = signed_by(git_keys.export("=Carol"))
    assert "which was revoked" in await renders.refusal(revoked)
    assert "which was revoked" in check_origins([release], revoked).message


async def test_a_stored_render_is_judged_by_the_keys_of_today(renders, repository, alice, bob):
    alice.commit(repository, FILES)
    release, older = await renders.release(signed_by(alice)), await renders.release(rules_of())
    assert check_origins([release], signed_by(bob, alice)).allowed
    assert "which the rule does not list" in check_origins([release], signed_by(bob), is_running=True).message
    assert "stored before the rule" in check_origins([older], signed_by(alice)).message
    spared = check_origins([older], signed_by(alice), is_running=True)
    assert spared.allowed and spared.warnings


async def test_warn_renders_it_and_says_why(renders, repository, alice):
    repository.commit(FILES)
    rules = signed_by(alice, action="warn")
    verdict = check_origins([await renders.release(rules)], rules)
    assert verdict.allowed and verdict.warnings[0].endswith("has no signature (the Policy only warns)")


async def test_each_rule_that_matches_must_be_met(renders, rendering, repository, alice, bob):
    alice.commit(repository, FILES)
    both = rules_of({"signatures": [{"sources": ["*"], "keys": [key.public]} for key in (alice, bob)]})
    await renders.refusal(both)
    bob.tag(repository, "approved")
    rendering.restart()
    assert len(await renders.signers(both)) == 2


def test_another_spelling_of_a_url_does_not_escape_its_rule(alice):
    rules = signed_by(alice, sources=["https://git.example.com/shop/**", "https://dev.azure.com/o/p/_git/r"])
    for url in (
        "git@git.example.com:shop/web.git",
        "ssh://git@git.example.com:2222/Shop/web",
        "git@ssh.dev.azure.com:v3/o/p/r",
    ):
        assert demands_on(Origin(url=url), rules), url
    for url in ("https://git.example.com/other/web", "oci://git.example.com/shop/web"):
        assert not demands_on(Origin(url=url), rules), url


async def test_a_submodule_is_fixed_by_its_hash_and_signed_if_a_rule_names_it(
    renders, repository, other, alice
):
    other.commit(FILES)
    repository.git("-c", "protocol.file.allow=always", "submodule", "add", other.url, "base")
    alice.commit(repository)
    assert names(await renders.release(signed_by(alice, sources=[repository.url]))) == ["a"]
    assert "the render reads the submodule base, but source" in await renders.refusal(signed_by(alice))
    repository.git("update-index", "--cacheinfo", f"160000,{alice.commit(other)},base")
    repository.git(*alice.settings, "commit", "--gpg-sign", "--message", "Move the submodule")
    assert [each.subject for each in await renders.signers(signed_by(alice))] == [repository.url, other.url]


async def test_a_remote_base_is_signed_too_unless_a_hash_fixes_it(
    renders, repository, other, tmp_path, alice
):
    rules = signed_by(alice, sources=[repository.url])

    def overlay(base):
        return {"kustomization.yaml": {"resources": [base]}}

    commit = other.commit(FILES | overlay("a.yaml"))
    alice.commit(repository, overlay(f"{other.url}?ref=main"))
    assert "name it by a full commit hash" in await renders.refusal(rules)
    alice.commit(repository, overlay(f"{other.url}?ref={commit}"))
    assert names(await renders.release(rules)) == ["a"]
    assert "other" in await renders.refusal(signed_by(alice))

    third = Repository(tmp_path / "third.git")
    third.commit(FILES | overlay("a.yaml"))
    alice.commit(repository, overlay(f"{other.url}?ref={other.commit(overlay(third.url))}"))
    assert "third" in await renders.refusal(rules)
    alice.commit(third)
    assert len(await renders.signers(rules)) == 2


async def test_what_http_serves_cannot_be_signed(renders, rendering, repository, server, alice, images):
    secret = rendering.add("Secret", "ca", server.ca)
    repository.commit(chart_files("base", "base"))
    images.run("helm", "package", repository.path / "base", "--destination", server.folder)
    images.run("helm", "repo", "index", server.folder)
    repositories = [{"name": "public", "url": server.url, "secretRef": secret}]
    published = {
        "repoURL": None,
        "chart": {"ref": "public/base", "version": "1.0.0", "repositories": repositories},
    }
    for pattern in (f"{server.url}/**", f"{server.url}/index.yaml", f"{server.url}/base"):
        assert "cannot carry one" in await renders.refusal(signed_by(alice, sources=[pattern]), **published)

    index = (server.folder / "index.yaml").read_text()
    images.run(
        "helm", "push", "--plain-http", server.folder / "base-1.0.0.tgz", f"oci://{images.registry}/to"
    )
    (server.folder / "index.yaml").write_text(
        index.replace("base-1.0.0.tgz", f"oci://{images.registry}/to/base")
    )
    rendering.restart()
    by_index = signed_by(images.key("a"), sources=[f"{server.url}/index.yaml"])
    assert "has no signature" in await renders.refusal(by_index, **published)
    (server.folder / "index.yaml").write_text(index)
    rendering.restart()

    own = signed_by(alice, sources=[repository.url])
    await renders.release(own, **published)
    dependency = {"name": "base", "version": "1.0.0", "repository": server.url}
    alice.commit(repository, chart_files(dependencies=[dependency]))
    source = {"chart": {"path": "chart", "repositories": repositories}}
    assert "copy it into that source" in await renders.refusal(own, **source)
    alice.commit(repository, {"chart/charts/base.tgz": (server.folder / "base-1.0.0.tgz").read_bytes()})
    assert len((await renders.release(own, **source)).objects) == 2

    listed = {"helmCharts": [{"name": "base", "version": "1.0.0", "repo": server.url}]}
    alice.commit(repository, {"kustomization.yaml": listed})
    url = server.publish(repository)
    own, source = signed_by(alice, sources=[url]), {"repoURL": url, "secretRef": secret}
    assert "copy it into that source" in await renders.refusal(own, **source)

    server.answers["/a.yaml"] = b"{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"
    alice.commit(repository, {"kustomization.yaml": {"resources": [f"{server.url}/a.yaml"]}})
    assert "cannot carry one" in await renders.refusal(own, **source)
