"""Which changes of an object call for a reconcile. A controller's own status writes do not."""

from collections.abc import Callable, Sequence

from forestay.api.model import Json
from forestay.kube.objects import dig


def inputs(metadata: Sequence[str] = (), status: Sequence[str] = ()) -> Callable[[Json | None], object]:
    """A function whose result changes with an object's UID, its generation, or one of these fields."""
    paths = [("metadata", name) for name in ("uid", "generation", *metadata)]
    paths += [("status", name) for name in status]
    return lambda body: [dig(body, *path) for path in paths]
