"""How building, installing or starting something fails. Cheap to import."""


class InstallError(Exception):
    """A failure whose message is complete enough to show without a traceback."""


class NotReady(InstallError):
    """The change was made, and its result did not come in time."""
