"""`forestay status`, `tree`, `diff` and `history`."""

from collections.abc import Callable
from itertools import groupby

from forestay.api.errors import StatusError
from forestay.api.model import Json
from forestay.cli.client.failures import CommandError, Exit
from forestay.cli.client.options import Format
from forestay.cli.client.targets import Target
from forestay.cli.client.terminal import Part, Styled, say, show, table, warn
from forestay.cli.client.tree import resources_with_pods
from forestay.cli.commands.wording import (
    age,
    field,
    headline,
    identity,
    section,
    short,
    source_of,
    state,
    unified_diff,
    verdict,
)
from forestay.kube.objects import dig

_NEXT_STEPS = {
    "AwaitingSync": ("diff {}", "sync {}"),
    "Held": ("history {}", "sync {} --override-hold"),
    "Unhealthy": ("tree {}", "rollback {}"),
    "Drifted": ("diff {}",),
}


async def status(target: Target, output: Format | None, describe: Callable[[Target, Json], None]) -> int:
    body = await target.fetch()
    if output:
        body["metadata"].pop("managedFields", None)
        show(body, output)
    else:
        describe(target, body)
    return Exit.OK if verdict(body)[0] == "Ready" else Exit.NO


def describe(target: Target, body: Json) -> None:
    _summary(target, body)
    _details(body.get("status", {}), target.namespace)
    _next_steps(target, body)


def _summary(target: Target, body: Json) -> None:
    spec, status = body["spec"], body.get("status", {})
    sync, health = status.get("sync", {}), status.get("health", {})
    condition, _, message = verdict(body)
    say(Styled(str(target), "bold"))
    field("Status", headline(body), "" if condition == "Ready" else f": {message}")
    field("Sync", state(sync.get("state")), f" at {short(sync['revision'])}" if sync.get("revision") else "")
    counted = f", {health.get('healthy', 0)} of {health['total']} workloads" if health.get("total") else ""
    field("Health", state(health.get("state")), counted)
    if health.get("message") and health["message"] not in message:
        field("", health["message"])
    if "drift" in status:
        field("Drift", state(status["drift"].get("state")))
    field("Source", source_of(spec))
    if places := [f"{key} {value}" for key, value in (spec.get("destination") or {}).items() if value]:
        field("Destination", ", ".join(places))
    if last := sync.get("lastSync"):
        result = state("Succeeded" if last["succeeded"] else "Failed")
        field(
            "Last sync",
            result,
            f" {age(last['finishedAt'])} ago",
            f" at {short(last.get('revision'))}" if last.get("revision") else "",
        )
        if last.get("error") and last["error"] not in message:
            field("", last["error"])
    if running := status.get("operation"):
        field("Running", f"{running['type']} of revision {running['revision']}, for {running['requestedBy']}")
    if waiting := status.get("request"):
        field("Waiting", f"a {waiting['type']} for {waiting['requestedBy']}")
    if held := status.get("held"):
        field("Held", f"revision {held['number']} ({short(held['revision'])}): {held['reason']}")
    if pause := status.get("suspended"):
        field("Suspended", describe_pause(pause))
    if dig(spec, "syncPolicy", "suspend"):
        field("Suspended", "by spec.syncPolicy.suspend")
    if fleet := status.get("fleet"):
        field("Clusters", f"{fleet['summary']} ready")
    if app_set := status.get("appSet"):
        stale = f"; the last good set runs, since {app_set.get('error')}" if app_set.get("stale") else ""
        field("App set", f"{app_set.get('applications', 0)} Applications{stale}")
        for label, key in (("Orphaned", "orphaned"), ("Prune waits", "pruneHeldBy")):
            if app_set.get(key):
                field(label, ", ".join(app_set[key]))
    for warning in status.get("warnings") or ():
        field("Warning", Styled(warning, "yellow"))


def describe_pause(pause: Json) -> str:
    until = f", until {pause['until']}" if pause.get("until") else ""
    return f"by {pause['requestedBy']}{until}" + (f": {pause['reason']}" if pause.get("reason") else "")


def _details(status: Json, home: str) -> None:
    fleet, drift = status.get("fleet", {}), status.get("drift", {})
    section(
        ("CLUSTER", "SYNC", "HEALTH", "STATUS", "REVISION", "MESSAGE"),
        [
            [
                each["name"],
                *map(state, (each.get("sync"), each.get("health"), each["reason"])),
                short(each.get("revision")),
                each.get("message", ""),
            ]
            for each in fleet.get("clusters", ())
        ],
        fleet.get("omitted"),
    )
    section(
        ("RELEASE", "CHART", "SYNC", "HEALTH", "A SYNC WOULD"),
        [
            [
                each["name"],
                _chart(each) or "-",
                state(each["sync"]),
                state(each["health"]),
                each["action"].replace("unchanged", "-"),
            ]
            for each in status.get("releases") or ()
        ],
        status.get("releasesOmitted"),
    )
    section(
        ("DRIFTED", "REASON", "DETAIL"),
        [
            [identity(each, home), each["reason"], detail]
            for each in drift.get("objects") or ()
            for detail in _drift_details(each) or [""]
        ],
        drift.get("omitted"),
    )
    section(
        ("CONFLICT", "ALSO DECLARED BY", "OWNED HERE"),
        [
            [identity(each, home), each["other"], "yes" if each["kept"] else "no"]
            for each in status.get("conflicts") or ()
        ],
        status.get("conflictsOmitted"),
    )


def _chart(release: Json) -> str:
    return f"{release['chart']} {release.get('version', '')}" if release.get("chart") else ""


def _drift_details(drift: Json) -> list[str]:
    fields = [
        f"{each['path']}: {each['desired']} declared, {each['live']} live"
        for each in drift.get("fields") or ()
    ]
    return [*fields, *filter(None, [drift.get("message")])]


def _next_steps(target: Target, body: Json) -> None:
    steps = ("resume {}",) if dig(body, "status", "suspended") else _NEXT_STEPS.get(verdict(body)[1], ())
    if steps:
        say()
    for place, step in enumerate(steps):
        field("" if place else "Next", f"forestay {step.format(target.arguments)}")


async def tree(target: Target, output: Format | None) -> None:
    answer = await resources_with_pods(target)
    if output:
        show(answer, output)
    elif not answer.get("resources"):
        say(f"{target} has no objects{'' if answer.get('planned') else ' yet'}.", err=True)
    else:
        table(("NAME", "SYNC", "HEALTH", "READY", "DETAIL"), tree_rows(answer["resources"], target.namespace))


def tree_rows(resources: list[Json], home: str) -> list[list[Part]]:
    rows: list[list[Part]] = []
    ordered = sorted(resources, key=lambda each: (each["release"], each["kind"], each["name"]))
    for release, group in groupby(ordered, lambda each: each["release"]):
        rows.append([Styled(release, "bold"), "", "", "", ""])
        members = list(group)
        for each in members:
            branch, trunk = ("└─ ", "   ") if each is members[-1] else ("├─ ", "│  ")
            ready = "{ready}/{desired}".format(**each["replicas"]) if "replicas" in each else ""
            drift = each.get("drift")
            notes = [
                each.get("message"),
                drift and f"drift: {'; '.join([drift['reason'], *_drift_details(drift)])}",
            ]
            detail = "; ".join(filter(None, notes))
            rows.append(
                [branch + identity(each, home), state(each["sync"]), state(each["health"]), ready, detail]
            )
            pods = each.get("pods", [])
            for pod in pods:
                twig = "└─ " if pod is pods[-1] and "podsOmitted" not in each else "├─ "
                detail = pod["state"] + (f", {pod['restarts']} restarts" if pod["restarts"] else "")
                rows.append([f"{trunk}{twig}Pod/{pod['name']}", "", state(pod["health"]), "", detail])
            if "podsOmitted" in each:
                rows.append([f"{trunk}└─ {each['podsOmitted']} more pods", "", "", "", ""])
    return rows


async def diff(target: Target, revision: str | None, output: Format | None) -> int:
    try:
        answer = await target.preview({"revision": revision})
    except StatusError as error:
        if revision or error.code != 403:
            raise
        answer = await target.read("diff")
        warn("you may not ask for a preview, so this is as of the last source check")
    changed = [
        each for each in answer.get("releases", ()) if each.get("diff") or each["action"] != "unchanged"
    ]
    if output:
        show(answer, output)
    else:
        for release in changed:
            say(Styled(f"# release {release['release']}: {release['action']}", "dim"))
            for hook in release.get("hooks", ()):
                runs = f"runs at {', '.join(hook['runs'])}" if hook.get("runs") else "does not run now"
                say(Styled(f"# hook {identity(hook, target.namespace)}: {hook['change']}, {runs}", "yellow"))
            unified_diff(release.get("diff", ""))
    for warning in dig(answer, "verdict", "warnings") or ():
        warn(warning)
    refusal = dig(answer, "verdict", "allowed") is False and answer["verdict"].get("message")
    if obstacle := refusal or answer.get("error"):
        raise CommandError(f"a sync would stop: {obstacle}")
    if not answer.get("planned"):
        raise CommandError(f"{target} has not been rendered yet. See `forestay status {target.arguments}`.")
    if not changed and not output:
        say(f"No difference at {short(answer.get('revision'))}.", err=True)
    if changed and not (output or revision):
        pinned = f"forestay sync {target.arguments} --expect-revision {answer['revision']}"
        say(f"To apply this revision and no later one: {pinned}", err=True)
    return Exit.NO if changed else Exit.OK


async def history(target: Target, output: Format | None) -> None:
    answer = await target.read("history")
    if output:
        show(answer, output)
    elif not answer.get("revisions"):
        say(f"{target} has no revisions yet.", err=True)
    else:
        is_signed = any(entry.get("signers") for entry in answer["revisions"])
        table(
            ("REVISION", "STATUS", "SOURCE", "AGE", "BY", *(["SIGNER"] if is_signed else []), "NOTE"),
            [_history_row(entry, is_signed) for entry in answer["revisions"]],
        )


def _signers(entry: Json) -> str:
    names = (each.get("name") or each["key"][:19] for each in entry.get("signers") or ())
    return ", ".join(dict.fromkeys(names))


def _history_row(entry: Json, with_signers: bool) -> list[Part]:
    restores = f"restores {entry['restores']}" if entry.get("restores") else None
    notes = filter(None, (restores, *map(_chart, entry["releases"]), entry.get("error")))
    return [
        str(entry["number"]),
        state(entry["status"]),
        short(entry["sourceRevision"]),
        age(entry["created"]),
        entry["requestedBy"],
        *([_signers(entry)] if with_signers else []),
        "; ".join(notes),
    ]
