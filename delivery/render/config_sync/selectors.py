"""Read ClusterSelectors and NamespaceSelectors."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from difflib import get_close_matches

from forestay.delivery.render.config_sync import kinds
from forestay.delivery.render.config_sync.declared import Declared, Problems, by_name, of_kind
from forestay.kube.objects import dig
from forestay.kube.selectors import Requirement, Selector, from_label_selector

_NOTHING = Selector((Requirement("", "In"),))
# Each guess reads every name, and a refusal shows no more problems than this.
_MOST_GUESSES = 20


@dataclass(frozen=True)
class NamedSelector:
    declared: Declared
    selector: Selector

    @property
    def is_dynamic(self) -> bool:
        return bool(dig(self.declared.body, "spec", "mode") == "dynamic")


class Selectors:
    """The source's ClusterSelectors or NamespaceSelectors. A faulty one is reported, and selects nothing."""

    def __init__(self, objects: Iterable[Declared], kind: kinds.Kind, problems: Problems) -> None:
        self._kind = kind[1]
        self._problems = problems
        self._close: dict[str, list[str]] = {}
        self.named = {
            name: NamedSelector(each, _read(each, problems))
            for name, each in by_name(of_kind(objects, kind), problems).items()
        }

    def named_by(self, user: Declared, annotation: str) -> NamedSelector | None:
        """The selector that the object's annotation names. If there is none, report that and return None."""
        name = user.annotation(annotation) or ""
        if name not in self.named:
            if name not in self._close and len(self._close) < _MOST_GUESSES:
                self._close[name] = get_close_matches(name[:253], self.named, n=1)
            close = self._close.get(name)
            advice = f"did you mean {close[0]}?" if close else "declare it, or correct the name"
            rule = f'{annotation} names the {self._kind} "{name}", which the source does not declare'
            self._problems.add(user, f"{rule}; {advice}")
        return self.named.get(name)


def _read(declared: Declared, problems: Problems) -> Selector:
    spec, written = declared.body.get("spec"), dig(declared.body, "spec", "selector")
    has_modes = declared.kind == kinds.NAMESPACE_SELECTOR
    # A misspelt field would select more than was meant.
    refuse_unknown_fields(declared, "spec", spec, ["selector", *["mode"] * has_modes], problems)
    refuse_unknown_fields(declared, "spec.selector", written, ["matchLabels", "matchExpressions"], problems)
    if has_modes and dig(spec, "mode") not in (None, "", "static", "dynamic"):
        problems.add(declared, "spec.mode must be static or dynamic")
    try:
        selector = from_label_selector({} if written is None else written)
    except ValueError as error:
        problems.add(declared, f"spec.selector: {error}")
        return _NOTHING
    if not selector.requirements:
        problems.add(declared, "spec.selector is empty; give it matchLabels or matchExpressions")
        return _NOTHING
    return selector


def refuse_unknown_fields(
    declared: Declared, path: str, value: object, known: Collection[str], problems: Problems
) -> None:
    for field in value if isinstance(value, dict) else ():
        if field not in known:
            problems.add(declared, f"{path}.{field} is unknown; {path} takes {', '.join(known)}")
