"""What the pipeline does for any render step, shown with one that signs objects with a Secret's value."""

import pytest

from forestay.api.reasons import Reason
from forestay.delivery.failures import Stalled
from forestay.delivery.render.steps import pipeline
from forestay.delivery.render.steps.step import RenderStep
from tests.support.rendering import chart_files, config_map

CIPHERTEXT = "ENC[AES256_GCM,data:YQ==,iv:YQ==,tag:YQ==,type:str]"
FILES = {
    "plain/a.yaml": config_map("a"),
    "built/a.yaml": config_map("a"),
    "built/kustomization.yaml": {"resources": ["a.yaml"]},
    **chart_files(),
}
with_each_tool = pytest.mark.parametrize(
    "source", [{"path": "plain"}, {"path": "built"}, {"chart": {"path": "chart"}}]
)


class Sign(RenderStep):
    def references(self, source):
        return {("Secret", "signature")}

    async def apply(self, job, releases):
        text = (await job.order.read("Secret", "signature"))["text"].decode()
        job.secret_strings.add(text)
        if text.startswith("bad"):
            raise Stalled(Reason.INVALID_MANIFEST, f"{text} cannot sign")
        signed = [release.model_copy(deep=True) for release in releases]
        signed[0].objects[0].body["data"] = {"signature": text}
        return signed


@pytest.fixture(autouse=True)
def signing(monkeypatch, repository):
    monkeypatch.setattr(pipeline, "STEPS", [Sign(), *pipeline.STEPS])
    repository.commit(FILES)


def test_what_a_step_reads_is_among_the_references_of_a_render(rendering):
    source = rendering.order(secretRef={"name": "git"}).source
    assert pipeline.render_references(source) == {("Secret", "git"), ("Secret", "signature")}


@with_each_tool
async def test_a_step_changes_any_render_and_has_its_secrets_masked(rendering, source):
    rendering.add("Secret", "signature", {"text": "hunter2"})
    release = await rendering.release(**source)
    assert (release.objects[0].body["data"], release.secret_strings) == (
        {"signature": "hunter2"},
        ["hunter2"],
    )


async def test_the_failure_of_a_step_hides_its_secrets(rendering):
    rendering.add("Secret", "signature", {"text": "bad-hunter2"})
    assert await rendering.failure("InvalidManifest", path="plain") == "*** cannot sign"


@with_each_tool
async def test_ciphertext_that_a_step_adds_is_refused(rendering, source):
    rendering.add("Secret", "signature", {"text": CIPHERTEXT})
    assert "data.signature holds SOPS ciphertext" in await rendering.failure("SourceRefused", **source)
