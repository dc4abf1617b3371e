"""`forestay platform status`, `check`, `update` and `rollback`."""

from forestay.api.model import Json
from forestay.cli.client.failures import CommandError
from forestay.cli.client.options import Format
from forestay.cli.client.targets import Target
from forestay.cli.client.terminal import Part, Styled, say, show
from forestay.cli.commands import outcomes
from forestay.cli.commands.acting import Manner
from forestay.cli.commands.following import Lines, follow
from forestay.cli.commands.wording import age, field, section, state, verdict
from forestay.kube.objects import dig


def describe(target: Target, body: Json) -> None:
    status = body.get("status", {})
    message = status.get("message") or verdict(body)[2]
    say(Styled(str(target), "bold"))
    field("Phase", state(status.get("phase")), f": {message}" if message else "")
    _versions(status)
    if dig(body, "spec", "updatePolicy") == "gitops":
        field("Updates", "managed in Git")
    if error := dig(status, "catalog", "error"):
        field("Catalog", Styled(error, "yellow"))
    if held := status.get("held"):
        field("Held", f"{_listed(held['versions'])}, by {held['requestedBy']}")
    if paused := status.get("pausedPipelines"):
        field("Paused", ", ".join(paused))
    if dig(status, "disasterRecovery", "enabled"):
        recovery = status["disasterRecovery"]
        field(
            "Recovery",
            ", ".join(
                f"{key} {recovery[key]}" for key in ("role", "mode", "peer", "address") if key in recovery
            ),
        )
    if update := status.get("update"):
        field("Step", update["step"])
    _components(status)
    if update:
        rows: list[list[Part]] = [
            [each["name"], _change(each), state(each.get("result")), each.get("message", "")]
            for each in update.get("components", ())
        ]
        section(("UPDATING", "CHANGE", "RESULT", "MESSAGE"), rows)
    section(
        ("UPDATE", "TYPE", "RESULT", "AGE", "BY", "MESSAGE"),
        [
            [
                str(each["number"]),
                each["type"],
                state(each["result"]),
                age(each["finishedAt"]),
                each.get("requestedBy", "-"),
                each.get("message", ""),
            ]
            for each in status.get("history") or ()
        ],
    )


def _versions(status: Json) -> None:
    field("Version", status.get("version") or "unknown")
    channel = f" on the channel {status['releaseChannel']}" if status.get("releaseChannel") else ""
    field(
        "Available",
        Styled(status["available"], "blue") if status.get("available") else "nothing newer",
        channel,
    )


def _components(status: Json) -> None:
    section(
        ("COMPONENT", "TYPE", "KIND", "VERSION", "AVAILABLE", "READY"),
        [
            [
                *(each.get(key) or "-" for key in ("name", "type", "kind", "version", "available")),
                Styled("yes", "green")
                if each.get("ready")
                else Styled(f"no: {each.get('message', '')}".removesuffix(": "), "red"),
            ]
            for each in status.get("components", ())
        ],
    )


def _change(change: Json) -> str:
    return " -> ".join(dig(change, side, "version") or "absent" for side in ("before", "after"))


def _listed(versions: dict[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in versions.items())


async def check(target: Target, output: Format | None) -> None:
    answer = await target.call("check", {})
    if output:
        show(answer, output)
    else:
        _versions(answer)
        _components(answer)
    if answer.get("error"):
        raise CommandError(f"the catalog could not be read, so the last good one was used: {answer['error']}")
    if not answer.get("checked"):
        raise CommandError("no controller answered in time, so this may be stale. Run `forestay doctor`.")


async def request(target: Target, subresource: str, fields: Json, manner: Manner) -> int | None:
    before = (await target.fetch()).get("status", {}) if manner.wait else {}
    after = max(dig(before, key, "number") or 0 for key in ("update", "lastAttempt"))
    answer = await target.call(subresource, fields)
    if manner.output:
        show(answer, manner.output)
    else:
        versions = answer.get("versions") or {answer.get("module", ""): answer.get("version", "")}
        result = "started" if answer["result"] == "Started" else "queued behind the running update"
        say(f"{target}: {subresource} to {_listed(versions)} {result}")
    if not manner.wait:
        return None

    async def progress(body: Json) -> Lines:
        return _progress(body, after)

    def judge(body: Json) -> outcomes.Outcome | None:
        if subresource == "rollback":
            return outcomes.of_platform_rollback(body, after)
        asked = (answer.get("pins") or {}) | {answer["module"]: answer["version"]}
        return outcomes.of_update(body, after, answer["requestID"], asked)

    return await follow(target, judge, progress, manner.timeout, bool(manner.output))


def _progress(body: Json, after: int) -> Lines:
    status = body.get("status", {})
    update, (condition, _, message) = status.get("update"), verdict(body)
    lines: Lines = {}
    if condition == "Reconciling":
        # While an update runs, its message starts with every change, each time.
        lines[""] = (message.split(": ", 1)[-1] if update else message,)
    shown = update or status.get("lastAttempt") or {}
    for each in shown.get("components", ()) if shown.get("number", 0) > after else ():
        if each.get("result", "Pending") != "Pending":
            lines[each["name"]] = (f"{each['name']} {_change(each)}  ", state(each["result"]))
    return lines
