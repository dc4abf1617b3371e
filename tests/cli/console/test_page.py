import re

import pytest
import yaml
from playwright.sync_api import expect

from tests.controllers.application.charts import CHART, chart, hook, job
from tests.support.applications import API, config_map, secret
from tests.support.platforms import GOOD
from tests.support.remotes import Relay
from tests.support.waiting import eventually

MARKUP = '<img src=x onerror="document.title=1">'


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def tab(page, name):
    page.get_by_role("navigation", name="Sections").get_by_role("link", name=name).click()


def confirm(page, name):
    button(page.get_by_role("dialog"), name).click()
    expect(page.get_by_role("dialog")).to_be_hidden()


def test_an_editor_syncs_and_rolls_back(forestay, consoles, browse, namespace, repository, apps):
    console = consoles(forestay.holding("edit"))
    page = browse(console.link)
    expect(page.get_by_role("heading", name=f"No Applications in {namespace}")).to_be_visible()
    assert console.token not in page.url

    repository.commit({"a.yaml": config_map("settings", colour="blue", note=MARKUP)})
    app = apps.create()
    row = page.get_by_role("row").filter(has_text="web")
    expect(row).to_contain_text("Awaiting sync")
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.get_by_role("row").filter(has_text="settings")).to_contain_text("Missing")
    page.keyboard.press("2")
    expect(page.locator(".line.added").filter(has_text="note:")).to_contain_text(MARKUP)

    button(page, "Sync").click()
    expect(page.get_by_role("dialog")).to_contain_text("changes 1 object")
    second = repository.commit({"a.yaml": config_map("settings", colour="green")})
    button(page.get_by_role("dialog"), "Sync").click()
    expect(page.get_by_role("alert")).to_contain_text(f"the source is at {second}")
    assert apps.live("configmaps", "settings") is None
    expect(page.get_by_role("dialog").locator(".commit")).to_have_text(second[:8])
    confirm(page, "Sync")
    expect(region(page, "Sync")).to_contain_text("Synced")
    expect(page.get_by_role("heading", name="No difference")).to_be_visible()

    repository.commit({"a.yaml": config_map("settings", colour="red")})
    button(page, "Check source").click()
    expect(page.locator(".line.removed")).to_contain_text("colour: green")
    expect(page.locator(".line.added")).to_contain_text("colour: red")
    button(page, "Sync").click()
    confirm(page, "Sync")
    eventually(lambda: app.history() == [(2, "Good"), (1, "Good")])
    assert apps.live("configmaps", "settings")["data"] == {"colour": "red"}

    tab(page, "History")
    button(page, "Restore revision 1").click()
    confirm(page, "Roll back")
    expect(page.get_by_text("Revision 2 is held", exact=True)).to_be_visible()
    expect(page.locator(".timeline > li").first).to_contain_text("Restored revision 1 by edit-user")
    eventually(lambda: apps.live("configmaps", "settings")["data"] == {"colour": "green"})

    button(page, "Suspend").click()
    page.get_by_label("Reason").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator(".callouts")).to_contain_text(f"Suspended by edit-user“{MARKUP}”")
    expect(button(page, "Sync")).to_be_hidden()
    tab(page, "Events")
    expect(page.get_by_role("row").filter(has_text="Suspended")).to_contain_text(MARKUP)
    expect(page.locator("main img")).to_have_count(0)
    button(page, "Resume").click()
    app.until(lambda status: "suspended" not in status)

    app.delete()
    expect(page.get_by_role("heading", name=f"There is no application {namespace}/web")).to_be_visible()
    console.stop()
    expect(page.get_by_role("alert")).to_contain_text("run forestay console again")


@pytest.mark.long
def test_history_names_the_signer(forestay, consoles, browse, repository, apps, policies, git_keys):
    key = git_keys.ssh(MARKUP)
    rule = {"sources": [repository.url], "keys": [key.public]}
    policies.condition(policies.write(signatures=[rule]), "Ready", "True")
    key.commit(repository, {"a.yaml": config_map("settings")})
    apps.create(automated=True).synced()
    page = browse(consoles(forestay.holding("view")).link)
    page.get_by_role("link", name="web").click()
    tab(page, "History")
    expect(page.locator(".timeline > li")).to_contain_text(f"Signed by {MARKUP}")


def test_a_viewer_sees_and_cannot_act(forestay, consoles, browse, namespace, repository, apps):
    repository.commit({"a.yaml": config_map("settings")})
    app = apps.create(automated=True)
    app.synced()
    console = consoles(forestay.holding("view"))
    page = browse(console.address)
    expect(page.get_by_role("heading", name="This page needs its link")).to_be_visible()
    page.goto(console.link)
    with page.expect_response(re.compile("/rights$")) as rights:
        page.get_by_role("link", name="web").click()
    assert not any(rights.value.json().values())
    expect(page.get_by_role("row").filter(has_text="settings")).to_contain_text("Synced")
    tab(page, "History")
    expect(page.get_by_text("Revision 1")).to_be_visible()
    expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)
    tab(page, "Diff")
    expect(page.get_by_role("main")).to_contain_text("The ClusterRole edit has that right")

    for call in ("sync", "rollback", "suspend"):
        address = f"{console.address}/api/applications/{namespace}/web/{call}"
        assert (
            page.request.post(address, data="{}", headers={"Authorization": f"Bearer {console.token}"}).status
            == 403
        )
    assert not {"request", "lastRequest", "suspended"} & app.status.keys()

    page.keyboard.type("gl")
    expect(page.get_by_role("main")).to_contain_text("view-user may not list policies")
    page.keyboard.type("ga")
    page.get_by_label("Namespace").fill("kube-system")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="You may not see this")).to_be_visible()


def test_filters_themes_and_policies(
    forestay, consoles, browse, cluster, namespace, repository, apps, policies
):
    repository.commit({"a/a.yaml": config_map("a"), "b/b.yaml": config_map("b")})
    apps.create("alpha", source={"path": "a"}, automated=True)
    apps.create("beta", source={"path": "b"})
    page = browse(consoles(forestay, "-n", namespace).link)
    names = page.locator("tbody a")
    expect(page.get_by_role("main")).to_contain_text("1 needs attention")
    expect(names).to_have_text(["beta", "alpha"])
    button(page, "Synced 1").click()
    expect(names).to_have_text(["alpha"])
    page.reload()
    expect(names).to_have_text(["alpha"])
    button(page, "Clear filters").click()
    page.keyboard.type("/bet")
    expect(names).to_have_text(["beta"])
    page.keyboard.type("x")
    expect(page.get_by_role("heading", name="Nothing matches")).to_be_visible()

    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(13, 17, 23)")
    button(page, "Theme: system").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")

    cluster.kubectl(
        "-n", namespace, "create", "deployment", "stray", "--image=localhost:5000/stray:1", "--replicas=0"
    )
    name = policies.write(images=["registry.example.com/**"])
    page.get_by_role("link", name="Policies").click()
    expect(region(page, f"Policy {name}")).to_contain_text("1 violation")
    expect(region(page, f"Policy {name}").get_by_role("row").last).to_contain_text("stray")


def test_a_platform_is_updated_unless_git_manages_it(forestay, consoles, browse, own_kit):
    kit = own_kit
    kit.module(kit.core, versions=GOOD, channels={"ga": GOOD[1]})
    kit.platform(updatePolicy="gitops")
    page = browse(consoles(forestay.holding("admin")).link)
    page.get_by_role("link", name="acme").click()
    expect(region(page, "Available")).to_contain_text(GOOD[1])
    button(page, "Update").click()
    expect(page.get_by_role("dialog")).to_contain_text(f'version: "{GOOD[1]}"')
    expect(page.get_by_role("dialog").locator(".line.added")).to_contain_text(GOOD[1])
    expect(button(page.get_by_role("dialog"), "Update")).to_have_count(0)
    page.keyboard.press("Escape")

    kit.platform()
    expect(page.get_by_text("Managed in Git")).to_be_hidden()
    button(page, "Update").click()
    confirm(page, "Update")
    expect(region(page, "Update in progress").locator("[aria-current]")).to_have_text("Stability")
    expect(region(page, "Last update")).to_contain_text("Succeeded")
    expect(region(page, "Version")).to_contain_text(GOOD[1])
    assert kit.version(kit.core) == GOOD[1]

    console = consoles(forestay.holding("view"))
    viewer = browse(console.link)
    with viewer.expect_response(re.compile("/rights$")):
        viewer.get_by_role("link", name="acme").click()
    tab(viewer, "History")
    expect(viewer.locator(".timeline")).to_contain_text("by admin-user")
    expect(viewer.get_by_role("main").get_by_role("button")).to_have_count(0)
    address = f"{console.address}/api/platforms/{kit.namespace}/acme/update"
    headers = {"Authorization": f"Bearer {console.token}"}
    assert viewer.request.post(address, data={"version": GOOD[2]}, headers=headers).status == 403


@pytest.mark.long
def test_the_page_catches_up_after_an_outage(
    forestay, consoles, browse, cluster, namespace, repository, apps, request
):
    repository.commit({"a.yaml": config_map("a")})
    gone = apps.create("gone")
    relay = Relay(cluster.site.settings.api_port)
    request.addfinalizer(relay.close)
    config = yaml.safe_load(forestay.kubeconfig.read_text())
    config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{relay.port}"
    forestay.kubeconfig.write_text(yaml.safe_dump(config))
    page = browse(consoles(forestay, "-n", namespace).link)
    names = page.locator("tbody a")
    expect(names).to_have_text(["gone"])
    relay.cut()
    expect(page.get_by_role("alert")).to_contain_text("cannot reach the cluster")
    gone.delete()
    apps.create("new")
    expect(names).to_have_text(["gone"])
    relay.mend()
    expect(names).to_have_text(["new"])
    expect(page.get_by_role("alert")).to_be_hidden()


@pytest.mark.long
def test_a_thousand_applications(forestay, consoles, browse, cluster, namespace, repository):
    repository.commit({"a.yaml": config_map("a")})
    collection = f"{API}/namespaces/{namespace}/applications"
    for number in range(1000):
        body = {"metadata": {"name": f"app-{number}"}, "spec": {"source": {"repoURL": repository.url}}}
        body |= {"apiVersion": "forestay.dev/v1alpha1", "kind": "Application"}
        assert cluster.request("POST", collection, body).status == 201
    page = browse(consoles(forestay, "-n", namespace).link)
    expect(page.get_by_text("Showing 50 of 1,000")).to_be_visible()
    expect(page.locator("tbody tr")).to_have_count(50)
    page.keyboard.type("/app-999")
    expect(page.locator("tbody a")).to_have_text(["app-999"])
    cluster.request("DELETE", collection)


@pytest.mark.long
def test_one_cluster_of_a_fleet(forestay, consoles, browse, namespace, repository, clusters, policies, syncs):
    policies.write(grant={"clusters": [f"{namespace}-a"]})
    edge = clusters.join("a", {"fleet": namespace})
    repository.commit({"a.yaml": config_map("settings")})
    sync = syncs.create(clusterSelector={"matchLabels": {"fleet": namespace}})
    page = browse(consoles(forestay.holding("edit")).link)
    page.get_by_role("link", name="config").click()
    expect(region(page, "Clusters")).to_contain_text("1 of 1")
    page.get_by_role("link", name=edge.name).click()
    expect(page.get_by_role("row").filter(has_text="settings")).to_contain_text("Synced")
    button(page, "Suspend").click()
    confirm(page, "Suspend")
    expect(button(page, "Resume")).to_be_visible()
    assert "suspended" in sync.status_in(edge.name)
    assert "suspended" not in sync.status


def test_the_sync_dialog_applies_only_what_it_showed(forestay, consoles, browse, repository, apps):
    repository.commit({"a.yaml": config_map("settings"), "b.yaml": secret("login", password="x")})
    app = apps.create(prune=True)
    app.ask()
    app.synced()
    page = browse(consoles(forestay.holding("edit")).link)
    page.get_by_role("link", name="web").click()
    dialog, alert = page.get_by_role("dialog"), page.get_by_role("alert")
    button(page, "Sync").click()
    expect(dialog).to_contain_text("changes nothing")

    away = repository.path.rename(repository.path.with_name("away"))
    button(dialog, "Sync").click()
    expect(alert).to_contain_text("The source cannot be read now")
    expect(dialog).to_contain_text("A sync would stop")
    away.rename(repository.path)
    repository.commit({"b.yaml": None, "more/c.yaml": config_map("more")})
    button(dialog, "Sync").click()
    expect(alert).to_contain_text("No changes could be shown")
    expect(dialog).to_contain_text("deletes 1 of them")

    # The commit stays the same, and what it leads to does not.
    app.patch(source={"path": "more"})
    button(dialog, "Sync").click()
    expect(alert).to_contain_text("no longer those that were shown")
    expect(dialog).to_contain_text("deletes 2 of them")
    assert apps.live("secrets", "login")
    assert len(app.history()) == 1
    confirm(page, "Sync")
    eventually(lambda: apps.live("secrets", "login") is None)


def test_hooks_show_in_the_diff_and_in_the_sync_dialog(forestay, consoles, browse, repository, apps):
    repository.commit(chart(config_map("main"), job("migrate", hook("pre-upgrade"))))
    app = apps.create(source=CHART)
    app.ask()
    app.synced()
    repository.commit(chart(config_map("main"), job("migrate", hook("pre-upgrade"), command=["wipe"])))
    app.refresh()
    page = browse(consoles(forestay.holding("edit")).link)
    page.get_by_role("link", name="web").click()
    tab(page, "Diff")
    expect(page.locator(".line.added")).to_contain_text("wipe")
    expect(page.get_by_role("list", name="Hooks")).to_contain_text("changed, runs at pre-upgrade")
    button(page, "Sync").click()
    expect(page.get_by_role("dialog").get_by_role("list", name="Hooks")).to_contain_text("migrate")


@pytest.mark.long
def test_a_mass_removal_needs_its_tick(forestay, consoles, browse, repository, syncs):
    def commit(*names):
        source = {"repoURL": repository.url, "path": "none"}
        entry = {"name": "${name}", "forEach": {"list": [{"name": each} for each in names]}, "source": source}
        return repository.commit({"applications.yaml": yaml.safe_dump({"applications": [entry]})})

    first = commit("a", "b", "c")
    sync = syncs.create(sourceFormat="appSet")
    sync.synced(first)
    commit("c")
    sync.refresh()
    sync.reports("AwaitingConfirmation")
    page = browse(consoles(forestay.holding("edit")).link)
    page.get_by_role("link", name="config").first.click()
    button(page, "Sync").click()
    tick = page.get_by_role("dialog").get_by_label("Let 2 of the 3 Applications leave the set")
    expect(tick).not_to_be_checked()
    tick.check()
    confirm(page, "Sync")
    sync.until(lambda status: status["appSet"]["orphaned"] == ["a", "b"])
