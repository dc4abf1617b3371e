"""`forestay check` comes to the verdicts that a controller would."""

import pytest

from tests.cli.check.conftest import checking
from tests.support.applications import deployment
from tests.support.syncs import own_kind

__all__ = ["checking"]


@pytest.mark.long
def test_check_verifies_the_commit_and_the_images(checking, repository, git_keys, images):
    author, digest = git_keys.ssh("author"), images.push("checked:v1")
    rules = [{"sources": ["*"], "keys": [author.public]}, {"images": ["*"], "keys": [images.key("a")]}]
    policy = [own_kind("Policy", "signed", namespaces=["shop"], signatures=rules)]
    application = own_kind("Application", "web", "shop", source={"repoURL": repository.url})

    def answer(code, checkout=False):
        flags = ["--allow-local-sources"]
        return str(checking.answer(code, application, policy=policy, flags=flags, checkout=checkout))

    repository.commit({"web.yaml": deployment("web", f"{images.registry}/checked:v1")})
    assert "the commit has no signature" in answer(1)
    author.commit(repository)
    assert f"{digest} has no signature" in answer(1)
    images.sign("checked", digest, "a")
    answer(0)
    assert "its commit must be signed" in answer(0, checkout=True)
    author.commit(repository, {"web.yaml": deployment("web", f"{images.registry}/checked:missing")})
    assert "could not be read" in answer(2)
