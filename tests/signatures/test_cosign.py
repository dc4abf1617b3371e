"""Artifacts, charts and images that cosign signed, in a render."""

import json

import pytest
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from forestay.admission.policy.endpoints import NO_ENDPOINTS
from forestay.admission.policy.grants import Claim
from forestay.admission.policy.known_images import KnownImages
from forestay.admission.policy.render import check_restrictions
from forestay.api.allow import Allow
from forestay.api.images import parse_image
from forestay.delivery.failures import Failure
from forestay.delivery.render.image_checks import ImageOrder
from forestay.delivery.sources.oci.images import ImageExaminer
from tests.support.rendering import chart_files, config_map, names
from tests.support.signing import rules_of
from tests.support.source_servers import LOGIN

pytestmark = pytest.mark.long  # each run of cosign takes a second, to decrypt its key

FILES = {"a.json": config_map("a")}
FORMS = pytest.mark.parametrize("bundle", [True, False], ids=["bundle", "older form"])


def signed_by(images, *keys, of="sources", **spec):
    return rules_of({"signatures": [{of: ["*"], "keys": [*map(images.key, keys)]}], **spec})


def pod(image, **spec):
    metadata = {"name": "web", "namespace": "shop"}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": {"containers": [{"name": "main", "image": image}], **spec},
    }


def image_of(release):
    return release.objects[0].body["spec"]["containers"][0]["image"]


def verdict_on(release, rules):
    claim, known = Claim("shop", "shop", Allow()), KnownImages.in_releases([release])
    return check_restrictions(claim, release.objects, (), lambda _: rules, {}, known=known)


@pytest.fixture
def deliver(renders, repository):
    async def deliver(rules, *objects, live=(), earlier=None, repeats=None):
        async def rules_for(namespaces, _):
            return dict.fromkeys(namespaces, rules)

        async def read(namespace, kind, name):
            return next(
                (each for each in live if (each["kind"], each["metadata"]["name"]) == (kind, name)), None
            )

        repository.commit({"all.yaml": [*objects]})
        return await renders.release(
            rules, images=ImageOrder(rules_for, read, None, earlier.images if earlier else (), repeats)
        )

    return deliver


@FORMS
async def test_an_artifact_needs_a_signature_of_its_digest(renders, images, bundle):
    name, rules = f"artifact-{bundle}".lower(), signed_by(images, "a")
    source = {"repoURL": f"oci://{images.registry}/{name}", "revision": "v1"}
    first = images.push(f"{name}:v1", FILES)
    assert f"{first} has no signature" in await renders.refusal(rules, **source)
    images.sign(name, first, "stranger", bundle=bundle)
    assert "is signed, but by another key" in await renders.refusal(rules, **source)
    images.sign(name, first, "a", bundle=bundle)
    release = await renders.release(rules, **source)
    assert (names(release), release.origins[0].revision, len(release.origins[0].signers)) == (["a"], first, 1)

    moved = images.push(f"{name}:v1", FILES)
    assert f"{moved} has no signature" in await renders.refusal(rules, **source)
    old, new = (digest.replace(":", "-") + ("" if bundle else ".sig") for digest in (first, moved))
    images.run("crane", "tag", f"{images.registry}/{name}:{old}", new)
    assert f"stored for {moved} is one of {first}" in await renders.refusal(rules, **source)


async def test_an_attestation_is_no_signature(renders, images):
    images.attest("scanned", images.push("scanned:latest", FILES), "a")
    assert "has no signature" in await renders.refusal(
        signed_by(images, "a"), repoURL=f"oci://{images.registry}/scanned"
    )


@FORMS
@pytest.mark.parametrize("kind", ["rsa", "p384", "ed25519"])
async def test_the_other_kinds_of_key_that_cosign_takes(renders, images, kind, bundle):
    private = {
        "rsa": lambda: rsa.generate_private_key(65537, 2048),
        "p384": lambda: ec.generate_private_key(ec.SECP384R1()),
        "ed25519": ed25519.Ed25519PrivateKey.generate,
    }[kind]()
    name = f"{kind}-{bundle}".lower()
    images.import_key(name, private.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    images.signed(f"{name}:latest", name, FILES, bundle=bundle)
    assert await renders.signers(signed_by(images, name), repoURL=f"oci://{images.registry}/{name}")


async def test_a_chart_and_a_dependency_in_a_registry(renders, images, repository, git_keys, tmp_path):
    repository.commit(chart_files("base", "base"))
    images.run("helm", "package", repository.path / "base", "--destination", tmp_path)
    images.run("helm", "push", "--plain-http", tmp_path / "base-1.0.0.tgz", f"oci://{images.registry}/charts")
    charts = f"oci://{images.registry}/charts"
    published = {"repoURL": None, "chart": {"ref": f"{charts}/base", "version": "1.0.0"}}
    author = git_keys.ssh("author")
    author.commit(
        repository, chart_files(dependencies=[{"name": "base", "version": "1.0.0", "repository": charts}])
    )
    rules = rules_of(
        {
            "signatures": [
                {"sources": [repository.url], "keys": [author.public]},
                {"sources": [f"{charts}/*"], "keys": [images.key("a")]},
            ]
        }
    )
    for source in (published, {"chart": {"path": "chart"}}):
        assert "has no signature" in await renders.refusal(rules, **source)
    images.sign("charts/base", images.run("crane", "digest", f"{images.registry}/charts/base:1.0.0"), "a")
    assert len(await renders.signers(rules, **published)) == 1
    assert len(await renders.signers(rules, chart={"path": "chart"})) == 2


async def test_a_registry_with_the_referrers_api_in_pages(renders, rendering, images, server):
    digest = images.signed("referred:latest", "a", FILES)
    tag = digest.replace(":", "-")
    listed = images.run("crane", "manifest", f"{images.registry}/referred:{tag}")

    async def answer(request):
        if request.path.endswith(f"/referrers/{digest}"):
            first = web.json_response(
                {"manifests": []}, headers={"Link": f'<{request.path}?last=1>; rel="next"'}
            )
            return web.Response(text=listed) if request.query else first
        return web.Response(status=404) if request.path.endswith(tag) else None

    server.registry, server.intercept = images.registry, answer
    source = {
        "repoURL": server.url.replace("https", "oci") + "/referred",
        "secretRef": rendering.add("Secret", "ca", server.ca),
    }
    assert await renders.signers(signed_by(images, "a"), **source)


async def test_resolve_digests_fixes_a_tag_for_as_long_as_the_revision_stands(deliver, images):
    rules, image = (
        rules_of({"resolveDigests": True, "requirePinned": "digest"}),
        f"{images.registry}/fixed:v1",
    )
    first = images.push("fixed:v1")
    custom = {
        "apiVersion": "example.com/v1",
        "kind": "Cache",
        "metadata": {"name": "c"},
        "spec": {"image": image},
    }
    release = await deliver(rules, pod(image), custom)
    assert image_of(release) == release.objects[1].body["spec"]["image"] == f"{image}@{first}"
    assert verdict_on(release, rules).allowed
    second = images.push("fixed:v1")
    assert (
        image_of(await deliver(rules, pod(image), earlier=release, repeats="running")) == f"{image}@{first}"
    )
    assert image_of(await deliver(rules, pod(image), earlier=release)) == f"{image}@{second}"
    assert image_of(await deliver(rules, pod(image), repeats="held")) == image
    assert image_of(await deliver(rules_of({"resolveDigests": True, "action": "warn"}), pod(image))) == image
    assert image_of(await deliver(rules_of(), pod(image), earlier=release, repeats="running")) == image
    with pytest.raises(Failure, match=r"resolveDigests needs the digest of .*missing does not exist"):
        await deliver(rules, pod(f"{images.registry}/fixed:missing"))


async def test_a_chart_keeps_its_passwords_when_its_images_get_new_digests(renders, repository, images):
    rules, image = rules_of({"resolveDigests": True}), f"{images.registry}/charted:v1"

    async def rules_for(namespaces, _):
        return dict.fromkeys(namespaces, rules)

    async def read(*_):
        return None

    repository.commit(
        chart_files(template="password: {{ randAlphaNum 20 }}") | {"chart/templates/a.yaml": pod(image)}
    )
    source, known, seen = {"images": ImageOrder(rules_for, read), "chart": {"path": "chart"}}, (), []
    for _ in range(2):
        digest = images.push("charted:v1")
        known = [await renders.release(rules, known=known, **source)]
        bodies = {each.body["kind"]: each.body for each in known[0].objects}
        assert bodies["Pod"]["spec"]["containers"][0]["image"] == f"{image}@{digest}"
        seen.append(bodies["ConfigMap"]["data"])
    assert seen[0] == seen[1]


async def test_a_pin_without_a_digest_takes_the_digest_of_its_version_and_no_other(deliver, images):
    name = f"{images.registry}/pinned"
    rules = rules_of({"resolveDigests": True, "pins": [{"image": name, "version": "1"}]})
    right, wrong = images.push("pinned:1"), images.push("pinned:2")
    release = await deliver(rules, pod(name))
    assert image_of(release) == f"{name}:1@{right}" and verdict_on(release, rules).allowed
    assert "breaks a pin" in verdict_on(await deliver(rules, pod(f"{name}:1@{wrong}")), rules).message


async def test_a_signed_image_gets_its_digest_and_an_unsigned_one_is_refused(deliver, images):
    rules, image = signed_by(images, "a", of="images"), f"{images.registry}/app:v1"
    digest = images.signed("app:v1", "a")
    release = await deliver(rules, pod(image))
    assert image_of(release) == f"{image}@{digest}" and verdict_on(release, rules).allowed
    assert (
        "which the rule does not list"
        in verdict_on(release, signed_by(images, "stranger", of="images")).message
    )
    # A new rule restarts nothing where the webhook gives Pods the digest.
    as_it_runs = await deliver(rules, pod(image), repeats="running")
    assert image_of(as_it_runs) == image and verdict_on(as_it_runs, rules).allowed
    assert "must name the digest" in verdict_on(as_it_runs, rules.without_webhooks).message
    assert (
        image_of(await deliver(rules.without_webhooks, pod(image), repeats="running")) == f"{image}@{digest}"
    )

    moved = images.push("app:v1")
    assert f"{moved} has no signature" in verdict_on(await deliver(rules, pod(image)), rules).message
    warning = signed_by(images, "a", of="images", action="warn")
    verdict = verdict_on(await deliver(warning, pod(image)), warning)
    assert verdict.allowed and "has no signature" in verdict.warnings[0]


@pytest.mark.parametrize("options", [[], ["--docker-empty-base"]], ids=["OCI", "Docker"])
async def test_a_multi_platform_image_is_its_index(deliver, images, options):
    name, rules = f"{images.registry}/multi", signed_by(images, "a", of="images")
    one = images.push("multi:one")
    images.run("crane", "index", "append", *options, "-m", f"{name}@{one}", "-t", f"{name}:all")
    index = images.run("crane", "digest", f"{name}:all")
    images.sign("multi", index, "a")
    assert image_of(await deliver(rules, pod(f"{name}:all"))) == f"{name}:all@{index}"
    assert "has no signature" in verdict_on(await deliver(rules, pod(f"{name}@{one}")), rules).message


async def test_a_mirror_is_asked_for_the_digest_and_the_origin_for_a_signature_that_it_lacks(deliver, images):
    digest = images.signed("origin/app:v1", "a")
    origin, mirror = f"{images.registry}/origin", f"{images.registry}/mirror"
    images.run("crane", "copy", f"{origin}/app:v1", f"{mirror}/app:v1")
    images.push("origin/app:v1")
    rule = {"images": [f"{origin}/*"], "keys": [images.key("a")]}
    rules = rules_of({"signatures": [rule], "mirrors": [{"from": origin, "to": mirror}]})
    release = await deliver(rules, pod(f"{origin}/app:v1"))
    assert image_of(release) == f"{origin}/app:v1@{digest}" and verdict_on(release, rules).allowed
    images.push("mirror/app:v2")
    assert not verdict_on(await deliver(rules, pod(f"{mirror}/app:v2")), rules).allowed


@pytest.fixture
def private(images, server):
    server.registry, server.private = images.registry, True
    host = server.url.removeprefix("https://")
    config = json.dumps({"auths": {host: LOGIN}})
    data = {".dockerconfigjson": config, "ca.crt": server.ca["ca.crt"].decode()}
    return host, {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "pull"}, "stringData": data}


async def test_a_private_registry_gets_the_logins_that_the_kubelet_would_use(
    deliver, images, server, private
):
    (host, secret), rules = private, signed_by(images, "a", of="images")
    digest, image, named = images.signed("private:v1", "a"), f"{host}/private:v1", [{"name": "pull"}]
    account = {"kind": "ServiceAccount", "metadata": {"name": "default"}, "imagePullSecrets": named}
    for objects, live in (
        ([pod(image, imagePullSecrets=named)], [secret]),
        ([pod(image, imagePullSecrets=named), secret], []),
        ([pod(image)], [secret, account]),
    ):
        release = await deliver(rules, *objects, live=live)
        assert image_of(release) == f"{image}@{digest}"

    server.requests.clear()
    password = secret | {"stringData": LOGIN | {"ca.crt": secret["stringData"]["ca.crt"]}}
    assert not verdict_on(
        await deliver(rules, pod(image, imagePullSecrets=named), live=[password]), rules
    ).allowed
    assert verdict_on(await deliver(rules, pod(f"{image}@{digest}"), earlier=release), rules).allowed
    limited = rules_of({"resolveDigests": True, "images": ["redis"]})
    assert image_of(await deliver(limited, pod(image, imagePullSecrets=named), live=[secret])) == image
    assert server.requests == []


async def test_an_image_cannot_lead_to_an_address_that_a_source_could_not(rendering, server, private):
    rendering.restart(allow_local=False)
    examiner = ImageExaminer(rendering.renderer.sources, NO_ENDPOINTS, "shop", {})
    check = await examiner.examine(parse_image(f"{private[0]}/a:1"), rules_of())
    assert "has a loopback address" in check.cause and server.requests == []
