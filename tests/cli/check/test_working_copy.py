"""A working copy is judged as the server would see it once it is pushed."""

import pytest

from tests.cli.check.test_check import application, sync
from tests.delivery.sources.test_private_git import add_submodule
from tests.support.applications import config_map
from tests.support.stand_ins import LFS_POINTER, ciphertext

GENERATOR = {"kustomization.yaml": {"configMapGenerator": [{"name": "a", "files": ["big.json"]}]}}


@pytest.mark.parametrize("subject", [application, sync])
@pytest.mark.parametrize(
    "files",
    [
        {"a.jsonnet": "{}"},
        {".argocd-source-web.yaml": {"plugin": {"name": "own"}}},
        GENERATOR | {"big.json": ciphertext()},
        GENERATOR | {"big.json": LFS_POINTER},
    ],
    ids=["Jsonnet", "overrides", "SOPS", "LFS"],
)
def test_what_the_server_refuses_in_a_source_is_refused(checking, repository, subject, files):
    repository.commit(files)
    answer = checking.answer(1, subject())
    assert answer["reason"] == "SourceRefused"
    assert list(files)[-1] in answer["message"]


def test_a_file_in_lfs_is_refused_though_the_working_copy_has_its_content(checking, repository):
    repository.commit(
        GENERATOR | {"big.json": "{}", ".gitattributes": "*.png filter=lfs\n", "a.png": "image"}
    )
    checking.answer(0, application())
    repository.commit({".gitattributes": "*.json filter=lfs\n"})
    assert "big.json is a Git LFS pointer" in checking.answer(1, application())["message"]
    assert (repository.path / "big.json").read_text() == "{}"


def test_a_submodule_that_the_working_copy_lacks_is_not_read_as_empty(checking, repository):
    repository.commit({"app/a.yaml": config_map("a")})
    add_submodule(repository, "vendor", "../inner.git", "1" * 40)
    checking.answer(0, application({"path": "app"}))
    assert "git submodule update" in checking.answer(2, application())["message"]
