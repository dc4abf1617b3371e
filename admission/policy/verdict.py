"""What a check found, and how a refusal says it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from forestay.api.allow import Allow, GrantedAllow

_MOST_LISTED = 100
_LONGEST_QUOTE = 300


@dataclass(frozen=True)
class Verdict:
    denials: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    allow: Allow | None = None
    """The whole `allow` block that would pass, if the present one does not."""
    grant: GrantedAllow | None = None
    """What of that, or of the present block, a Policy has yet to grant."""
    grant_lists: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """What the other lists of a grant lack, such as `observe`."""
    consents: tuple[str, ...] = ()
    """The options of `syncPolicy` that would have to be true."""

    @property
    def allowed(self) -> bool:
        return not self.denials

    def __add__(self, other: "Verdict") -> "Verdict":
        """Both verdicts in one. Where both have a block, the first stands."""
        return Verdict(
            tuple(dict.fromkeys(self.denials + other.denials)),
            tuple(dict.fromkeys(self.warnings + other.warnings)),
            self.allow or other.allow,
            self.grant or other.grant,
            {
                name: [*dict.fromkeys([*self.grant_lists.get(name, ()), *other.grant_lists.get(name, ())])]
                for name in {**self.grant_lists, **other.grant_lists}
            },
            tuple(dict.fromkeys(self.consents + other.consents)),
        )

    @property
    def message(self) -> str:
        lines = list(self.denials[:_MOST_LISTED])
        if len(lines) > 1:
            lines = [f"{len(self.denials)} problems:", *(f"- {denial}" for denial in lines)]
        if len(self.denials) > _MOST_LISTED:
            lines.append(f"- and {len(self.denials) - _MOST_LISTED} more")
        if self.allow:
            lines += ["This block in spec permits what the render reaches:", *_block(self.allow, "  ")]
        if self.consents:
            lines += ["This block in spec gives the consent:\n  syncPolicy:"]
            lines += [f"    {name}: true" for name in self.consents]
        if self.grant or self.grant_lists:
            lines += ["This needs a grant, in a Policy that selects the namespace:", "  grant:"]
            lines += [f"    {name}: {json.dumps(values)}" for name, values in self.grant_lists.items()]
            lines += _block(self.grant, "    ") if self.grant else []
        return "\n".join(lines)


def quoted(text: str) -> str:
    """Someone's input, on one line and at a length that a message can carry."""
    return json.dumps(text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}...")


def listed(values: list[str], most: int = 5) -> str:
    more = f" and {len(values) - most} more" if len(values) > most else ""
    return ", ".join(values[:most]) + more


def _block(allow: GrantedAllow, indent: str) -> list[str]:
    entries = {name: value for name, value in allow.to_json().items() if value}
    return [
        f"{indent}allow:",
        *(f"{indent}  {name}: {json.dumps(value, ensure_ascii=False)}" for name, value in entries.items()),
    ]
