import pytest

from forestay.api.ledger import UpcomingUnit
from forestay.api.push import repository_name
from forestay.api.repository_names import repository_key
from forestay.api.urls import normalise_url, parse_url

REPOSITORIES = {
    "dev.azure.com/acme/web%20shop/_git/web": [
        "https://dev.azure.com/Acme/Web%20Shop/_git/web",
        "https://acme.visualstudio.com/Web%20Shop/_git/web",
        "https://acme.visualstudio.com/DefaultCollection/Web%20Shop/_git/web",
        "git@ssh.dev.azure.com:v3/acme/Web%20Shop/web",
        "ssh://git@ssh.dev.azure.com/v3/acme/Web%20Shop/web",
        "acme@vs-ssh.visualstudio.com:v3/acme/Web%20Shop/web",
    ],
    "dev.azure.com/acme/web/_git/web": [
        "https://dev.azure.com/acme/_git/web",
        "https://acme.visualstudio.com/DefaultCollection/_git/web",
        "git@ssh.dev.azure.com:v3/acme/web/web",
    ],
    "tfs.example.com/tfs/main/shop/_git/web": [
        "https://tfs.example.com:8443/tfs/Main/Shop/_git/web",
        "ssh://tfs.example.com:22/tfs/Main/Shop/_git/web",
        "ssh://tfs.example.com:22/tfs/Main/Shop/_ssh/web",
    ],
    "bitbucket.org/shop/web": [
        "https://bitbucket.org/shop/web.git",
        "git@bitbucket.org:shop/web.git",
        "ssh://git@altssh.bitbucket.org:443/shop/web.git",
    ],
    "git.example.com/shop/web": [
        "https://git.example.com/scm/SHOP/web.git",
        "https://git.example.com:8443/bitbucket/scm/shop/web.git",
        "ssh://git@git.example.com:7999/shop/web.git",
        "git@git.example.com:shop/web.git",
    ],
    "git.example.com/~ann/web": [
        "https://git.example.com/scm/~ann/web.git",
        "ssh://git@git.example.com:7999/~ann/web.git",
    ],
}
SPELLINGS = [(name, url) for name, urls in REPOSITORIES.items() for url in urls]


@pytest.mark.parametrize(("name", "url"), SPELLINGS)
def test_pushes_ownership_and_stored_ledgers_know_each_spelling(name, url):
    assert repository_name(url) == repository_key(url) == name
    for stored in (normalise_url(url).partition("://")[2], name):
        assert UpcomingUnit(kind="Sync", namespace="a", name="b", repository=stored).repository == name


@pytest.mark.parametrize("url", [url for _, url in SPELLINGS])
def test_policies_still_judge_the_url_that_is_fetched(url):
    scheme, _, _, path = location = parse_url(url)
    assert normalise_url(url) == f"{scheme}://{location.authority}/{path.strip('/').removesuffix('.git')}"


@pytest.mark.parametrize(
    "address",
    ["github.com/Shop/Web", "git.example.com:8443/a/b", "github.com/scm/web", "example.com/v3/a/b/c"],
)
def test_other_repositories_keep_their_keys_and_so_their_shards(address):
    assert repository_key(f"https://{address}.git") == address
