"""`forestay check` against the server that it stands in for."""

from forestay.cli.check.built_in import IS_NAMESPACED, KUBERNETES_VERSION
from tests.delivery.render.config_sync.building import obj
from tests.support.applications import config_map, deployment
from tests.support.policies import POLICIES
from tests.support.versions import skip_before


def test_the_table_of_kinds_is_what_the_cluster_serves(kubernetes):
    skip_before("1.34", "the kinds that the table was made from")
    assert kubernetes.get("/version")["gitVersion"].startswith(KUBERNETES_VERSION)
    services = kubernetes.get("/apis/apiregistration.k8s.io/v1/apiservices")["items"]
    built_in = [
        each["spec"]
        for each in services
        if each["metadata"].get("labels", {}).get("kube-aggregator.kubernetes.io/automanaged") == "onstart"
    ]
    versions = {f"{each.get('group', '')}/{each['version']}".lstrip("/") for each in built_in}
    stable = {each for each in versions if "alpha" not in each and "beta" not in each} | {
        "apiregistration.k8s.io/v1"
    }
    served = {
        (version, resource["kind"]): resource["namespaced"]
        for version in stable
        for resource in kubernetes.get(f"/apis/{version}" if "/" in version else "/api/v1")["resources"]
        if "/" not in resource["name"]
    }
    assert served == IS_NAMESPACED


def test_both_refuse_in_the_same_words(apps, checking, cluster, policies, repository, syncs):
    reaching = deployment("web", "nginx", envFrom=[{"secretRef": {"name": "db"}}])
    repository.commit(
        {
            "reach/a.yaml": [
                reaching,
                obj("ClusterRole", "reader"),
                config_map("a", {"namespace": "elsewhere"}),
            ],
            "twice/a.yaml": [config_map("a"), config_map("a", other="value")],
            "broken/a.yaml": "a: [b",
            "misspelt/a.yaml": config_map("a") | {"kind": "ConfigMop"},
            "tree/cluster/a.yaml": config_map("a"),
        }
    )
    rule = policies.write(requirePinned="tag", grant={"root": True})
    cases = [
        (apps.create("reach", source={"path": "reach"}), "NotAllowed"),
        (apps.create("twice", source={"path": "twice"}), "InvalidManifest"),
        (apps.create("broken", source={"path": "broken"}), "InvalidManifest"),
        (apps.create("misspelt", source={"path": "misspelt"}), "UnknownKind"),
        (apps.create("absent", source={"path": "absent"}), "PathNotFound"),
        (syncs.create("reach", source={"path": "reach"}), "NotAllowed"),
        (
            syncs.create("tree", source={"path": "tree"}, scope="root", sourceFormat="hierarchy"),
            "InvalidManifest",
        ),
    ]
    stored = [cluster.get(each.path) for each, _ in cases]
    answer = checking.answer(1, *stored, policy=[cluster.get(f"{POLICIES}/{rule}")])
    for (each, reason), item in zip(cases, answer["items"], strict=True):
        assert (item["reason"], item["message"]) == (reason, each.reports(reason))
