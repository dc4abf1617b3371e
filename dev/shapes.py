"""Whether a cluster can have the nodes and the version of Kubernetes that were asked for."""

from forestay.dev.choices import MOST_NODES, DriverName, Shape
from forestay.dev.settings import Settings
from forestay.install.errors import InstallError
from forestay.install.tools import KUBERNETES_BUILDS


def check_shape(shape: Shape) -> None:
    if shape.nodes is not None and not 1 <= shape.nodes <= MOST_NODES:
        raise InstallError(f"--nodes must be from 1 to {MOST_NODES}, not {shape.nodes}.")
    if shape.kubernetes is not None and shape.kubernetes not in KUBERNETES_BUILDS:
        raise InstallError(
            f"--kubernetes must be one of {', '.join(KUBERNETES_BUILDS)}, not {shape.kubernetes!r}."
        )


def obstacle(driver: DriverName, shape: Shape) -> str | None:
    """Why the driver cannot make a cluster of this shape."""
    if shape.nodes not in (None, 1) and driver is DriverName.CONTROL_PLANE:
        return f"--nodes {shape.nodes} needs the node or kind driver, not {driver}."
    return None


def difference(settings: Settings, shape: Shape) -> str | None:
    """The option with which an existing cluster was made, if another value is asked for now."""
    if shape.nodes not in (None, settings.nodes):
        return f"--nodes {settings.nodes}"
    if shape.kubernetes not in (None, settings.kubernetes):
        return f"--kubernetes {settings.kubernetes}"
    return None
