"""Recognise the cluster's refusal to change an immutable field, and explain it briefly."""

import re
from collections.abc import Collection, Iterable

from forestay.api.errors import FieldError, StatusError, invalid
from forestay.api.model import Json
from forestay.api.names import GROUP
from forestay.delivery.model.other_tools import Effect, asks_for
from forestay.kube.objects import annotation, dig

REPLACE = f"{GROUP}/replace"

_WORDS = re.compile(r"(?i)immutable|may not change|cannot change|updates to \w+ spec for fields other than")
# The cluster quotes the whole value, which for a pod template is several thousand characters.
_QUOTED_VALUE = re.compile(r"^Invalid value: .{80,}[}\]\"]: (?=[^{}]*$)", re.DOTALL)
_LONGEST_CAUSE = 300


def asks_for_replacement(body: Json) -> bool:
    return annotation(body, REPLACE) == "true" or bool(asks_for(body, Effect.REPLACE))


def is_immutable(cause: Json) -> bool:
    return bool(cause.get("field") and _WORDS.search(_detail(cause.get("message", ""))))


def describe(body: Json, causes: Iterable[tuple[str, str]]) -> str:
    """Shorten the cluster's message about each field, and say what can be done."""
    briefs = dict.fromkeys(f"{field}: {_detail(message)[:_LONGEST_CAUSE]}" for field, message in causes)
    cure = f'To have it deleted and made again, annotate it {REPLACE}: "true". Or give it a new name'
    if asks_for_replacement(body):
        cure = "It is replaced only once it is Forestay's, and if the new object is valid by itself"
    return f"{'; '.join(briefs)}. {cure}"


def silently_kept(body: Json, predicted: Json, ours: Json, ignored: Collection[str]) -> StatusError | None:
    """Return an error if a Service drops `clusterIP: None` but would stay headless.

    The cluster accepts that apply: it takes a missing `clusterIP` to mean "keep it", even if it is `None`.
    """
    is_ignored = {"", "/spec", "/spec/clusterIP"}.intersection(ignored)
    if (body["apiVersion"], body["kind"]) != ("v1", "Service") or is_ignored:
        return None
    is_declared = dig(body, "spec", "clusterIP") or dig(body, "spec", "clusterIPs")
    was_declared = {"f:clusterIP", "f:clusterIPs"} & {*ours.get("f:spec", ())}
    if was_declared and not is_declared and dig(predicted, "spec", "clusterIP") == "None":
        problem = FieldError("spec.clusterIP", "field is immutable, so the Service would stay headless")
        return invalid("", "Service", body["metadata"]["name"], [problem])
    return None


def _detail(message: str) -> str:
    """Strip from a message the long quoted value, and the diff that some kinds add after the first line."""
    return _QUOTED_VALUE.sub("", message).partition("\n")[0].strip()
