import pytest

from forestay.delivery.core.scaling import only_scales
from tests.delivery.building import desired, manifest, release


def content(image, replicas=1, most=5, setting="a"):
    spec = {"template": {"spec": {"containers": [{"image": image}]}}}
    web = manifest("Deployment", "web", spec=spec | ({"replicas": replicas} if replicas is not None else {}))
    autoscaler = manifest("Pod", "stands-for-an-autoscaler", spec={"maxReplicas": most})
    return desired(release(web, autoscaler, manifest("ConfigMap", "web", data={"a": setting}))).content


@pytest.mark.parametrize("change", [{"replicas": 3}, {"replicas": 0}, {"replicas": None}, {"most": 9}])
def test_another_number_of_replicas_does_not_mend_a_bad_image(change):
    assert only_scales(content("bad", **change), content("bad"), content("good"))


@pytest.mark.parametrize("wanted", [content("fixed", 3), content("bad", 3, setting="b")])
def test_any_other_change_may_be_the_fix(wanted):
    assert not only_scales(wanted, content("bad"), content("good"))


def test_scaling_may_mend_a_revision_that_only_scaled():
    assert not only_scales(content("good", 5), content("good", 500), content("good"))
