"""The story, chapter by chapter. It reaches the cluster only through git, kubectl and Helm."""

import json

from examples.demo.platform_chapter import PlatformChapter
from examples.demo.terminal import DemoError, Terminal
from examples.demo.workspace import Workspace
from forestay.api.model import Json
from forestay.dev.choices import Behaviour
from forestay.dev.network import REGISTRY
from forestay.kube.objects import dig

IMAGES = {
    "demo:1": Behaviour.GOOD,
    "demo:2": Behaviour.GOOD,
    "demo:3": Behaviour.CRASH_AFTER_5S,
    "demo:4": Behaviour.GOOD,
}
APP = "/apis/forestay.dev/v1alpha1/namespaces/demo/applications/web"

_FIRST, _SECOND, _BROKEN, FIXED = (f"{REGISTRY}/{name}" for name in IMAGES)
_FOREIGN = "registry.example.com/unvetted:1"
_GET_APPLICATION = "kubectl -n demo get fapp web"
_READY = '.status.conditions[?(@.type=="Ready")]'


class Story:
    def __init__(self, workspace: Workspace, runs_pods: bool) -> None:
        self._workspace = workspace
        self._runs_pods = runs_pods
        self._terminal = Terminal(workspace.repository, workspace.environment)

    def tell(self) -> None:
        self.set_up()
        self.a_commit_deploys()
        self.a_diff_previews_the_next()
        self.a_foreign_image_is_refused()
        self.a_bad_release_is_rolled_back()
        self.it_stays_rolled_back()
        PlatformChapter(self._terminal, self._runs_pods).tell(6)

    def set_up(self) -> None:
        terminal, workspace = self._terminal, self._workspace
        self._remove_earlier_run()
        workspace.create()
        terminal.quietly("git init --initial-branch=main")
        terminal.quietly("git config user.name Demo && git config user.email demo@example.com")
        terminal.say(f"The commands below run in a new Git repository, {workspace.repository}")
        if not self._runs_pods:
            workspace.edit("web.yaml", replicas=0)
            workspace.edit("../application.yaml", stabilityWindow="1s", timeout="8s")
            terminal.say(
                "This cluster runs no pods: that takes root on Linux, or Docker or Podman. So the story "
                "leaves out the running web server and its crash. The good releases ask for 0 replicas, "
                "and the bad one for a pod that never starts."
            )

    def a_commit_deploys(self) -> None:
        terminal = self._terminal
        terminal.heading("1. A commit deploys")
        terminal.say("A Policy says which images may run in the namespace. An Application follows main.")
        self._commit("Release 1")
        terminal.run("kubectl apply -f ../policy.yaml -f ../application.yaml")
        self._wait_for("Synced", "release 1 has stayed Ready for the stability window")
        terminal.run(_GET_APPLICATION)
        self._claim_deployed(_FIRST)

    def a_diff_previews_the_next(self) -> None:
        terminal = self._terminal
        terminal.heading("2. A diff previews the next one")
        terminal.say("Forestay's verbs are subresources, so kubectl can call them and RBAC can grant them.")
        terminal.define("APP", APP)
        terminal.run("git switch -qc next")
        self._release("Release 2", image=_SECOND)
        diff = terminal.run("""echo '{"revision": "next"}' | kubectl create --raw $APP/diff -f -""", _diffs)
        changes = [line[0] + line.split()[-1] for line in diff.splitlines() if line[:2] in ("- ", "+ ")]
        terminal.claim("the diff shows the new image and no more", changes == [f"-{_FIRST}", f"+{_SECOND}"])
        terminal.claim("the preview changed nothing", self._deployed_image() == _FIRST)
        terminal.say("Forestay looks at main every 10 s here. A call of sync makes it look now.")
        terminal.run("git switch -q main && git merge -q next")
        self._sync()
        self._wait_for("Synced", "release 2 has stayed Ready for the stability window")
        self._claim_deployed(_SECOND)

    def a_foreign_image_is_refused(self) -> None:
        terminal = self._terminal
        terminal.heading("3. An image from elsewhere is refused")
        self._release("Use an image from elsewhere", image=_FOREIGN)
        self._sync()
        self._wait_for("NotAllowed", "Forestay has judged the commit")
        message = self._show_message()
        terminal.claim("the Policy refused the commit", _FOREIGN in message and "demo-images" in message)
        terminal.claim("the Deployment is untouched", self._deployed_image() == _SECOND)
        terminal.say("Going around Git does not help: kube-apiserver asks Forestay's webhook.")
        error = terminal.run_refused(f"kubectl -n demo run unvetted --image={_FOREIGN}")
        terminal.claim("the webhook refused the pod", "admission webhook" in error and "demo-images" in error)

    def a_bad_release_is_rolled_back(self) -> None:
        terminal = self._terminal
        terminal.heading("4. A bad release is rolled back")
        if self._runs_pods:
            terminal.say("Release 3 turns Ready, which would satisfy `helm --wait`, and crashes after 5 s.")
            self._release("Release 3", image=_BROKEN)
            self._sync()
            terminal.wait_until("a pod of release 3 is Ready", self._broken_pod_is_ready)
            terminal.run("kubectl -n demo get pods")
        else:
            terminal.say("Release 3 asks for a pod, which cannot start here, so its sync times out.")
            self._release("Release 3", image=_BROKEN, replicas=1)
            self._sync()
        self._wait_for("Held", "Forestay has given up on release 3 and restored release 2")
        cause = "crashing" if self._runs_pods else "gave up after"
        terminal.claim("status says why it failed", cause in self._show_message())
        states = [entry["status"] for entry in self._history()]
        terminal.run("kubectl get --raw $APP/history", _history_table)
        terminal.claim("history has the failure and the rollback", states[:2] == ["Good", "Failed"])
        self._claim_deployed(_SECOND)

    def it_stays_rolled_back(self) -> None:
        terminal = self._terminal
        terminal.heading("5. It stays rolled back")
        terminal.say("main still holds release 3. A commit that does not fix it must not bring it back.")
        before = self._history()
        (self._workspace.repository / "README.md").write_text("The web server of Forestay's demo.\n")
        self._commit("Add a README")
        self._sync()
        self._wait_for("Held", "Forestay has seen the commit")
        terminal.run(_GET_APPLICATION)
        terminal.claim("nothing was applied again", self._history() == before)
        self._claim_deployed(_SECOND)

    def _remove_earlier_run(self) -> None:
        workspace = self._workspace
        outside = Terminal(workspace.folder.parent, workspace.environment)
        found = outside.quietly(f"{_GET_APPLICATION} --ignore-not-found -o json")
        if found and dig(json.loads(found), "spec", "source", "repoURL") != workspace.url:
            raise DemoError(
                "The namespace demo has an Application web that the demo did not make. "
                "Delete it, or run the demo with another --dir."
            )
        if found:
            outside.say("Removing the Application of the last run")
            outside.quietly("kubectl -n demo delete fapp web")
        if kept := workspace.set_aside():
            outside.say(f"The last run's repository is now in {kept}")

    def _release(self, message: str, **fields: object) -> None:
        self._workspace.edit("web.yaml", **fields)
        self._terminal.run("git diff -U0", _changed_lines)
        self._commit(message)

    def _commit(self, message: str) -> None:
        self._terminal.run(f"git add . && git commit -qm '{message}'")

    def _sync(self) -> None:
        command = "echo '{}' | kubectl create --raw $APP/sync -f -"
        self._terminal.run(command, lambda answer: f"result: {json.loads(answer)['result']}")

    def _wait_for(self, reason: str, what: str) -> None:
        """Until the Ready condition gives this reason for the newest commit."""
        head = self._terminal.quietly("git rev-parse main")
        fields = f"{{.status.sync.revision}} {{{_READY}.reason}}{{.status.request}}{{.status.operation}}"
        command = f"{_GET_APPLICATION} -o jsonpath='{fields}'"
        try:
            self._terminal.wait_until(what, lambda: self._terminal.quietly(command) == f"{head} {reason}")
        except DemoError:
            self._show_message()
            raise

    def _show_message(self) -> str:
        return self._terminal.run(f"{_GET_APPLICATION} -o jsonpath='{{{_READY}.message}}'")

    def _claim_deployed(self, image: str) -> None:
        self._terminal.claim(f"the Deployment has {image}", self._deployed_image() == image)
        if self._runs_pods:
            page = self._terminal.run("kubectl -n demo exec deploy/web -- wget -qO- 127.0.0.1:8080")
            self._terminal.claim("a real pod serves that release", f"{REGISTRY}/{page}" == image)

    def _deployed_image(self) -> str:
        image = "{.spec.template.spec.containers[0].image}"
        return self._terminal.quietly(f"kubectl -n demo get deployment web -o jsonpath='{image}'")

    def _broken_pod_is_ready(self) -> bool:
        pods = json.loads(self._terminal.quietly("kubectl -n demo get pods -o json"))["items"]
        containers = [each for pod in pods for each in pod["status"].get("containerStatuses", ())]
        return any(each["image"] == _BROKEN and each["ready"] for each in containers)

    def _history(self) -> list[Json]:
        return list(json.loads(self._terminal.quietly(f"kubectl get --raw {APP}/history"))["revisions"])


def _diffs(answer: str) -> str:
    return "".join(release["diff"] for release in json.loads(answer)["releases"])


def _changed_lines(diff: str) -> str:
    return "\n".join(line for line in diff.splitlines() if line.startswith(("- ", "+ ")))


def _history_table(answer: str) -> str:
    return "\n".join(
        f"revision {entry['number']}  commit {entry['sourceRevision'][:7]}  {entry['status']}"
        + (f", restores revision {entry['restores']}" if "restores" in entry else "")
        for entry in json.loads(answer)["revisions"]
    )
