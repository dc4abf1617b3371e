"""The annotations and labels, Forestay's and other tools', that protect an object from deletion."""

from forestay.api.hook_phases import listed_in
from forestay.api.model import Json
from forestay.api.names import GROUP
from forestay.delivery.model.other_tools import Effect, asks_for

# An annotation keeps an object if this is one of its comma-separated values, in any case.
_PROTECTIONS = {
    f"{GROUP}/prune": "false",
    "helm.sh/resource-policy": "keep",
    "client.lifecycle.config.k8s.io/deletion": "detach",
    "cli-utils.sigs.k8s.io/on-remove": "keep",
}


def protection(body: Json) -> str | None:
    """Describe the annotation or label that protects the object from deletion, or return None."""
    for name, keeping in _PROTECTIONS.items():
        for value in listed_in(body, name):
            if value.lower() == keeping:
                return f'it is annotated {name}: "{value}"'
    return asks_for(body, Effect.KEEP, Effect.SWITCH_OFF)
