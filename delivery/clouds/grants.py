"""What a cloud gives. None of it has a `repr`, so no log or traceback shows it."""

from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class Grant:
    expires: float
    """Seconds since 1970."""


@dataclass(frozen=True, repr=False)
class SourceLogin(Grant):
    login: tuple[str, str] | None = None
    bearer_token: str = ""


@dataclass(frozen=True, repr=False)
class ClusterLogin(Grant):
    """The address comes from the cloud, so nobody can name another host to send the token to."""

    server: str
    authority: bytes
    token: str


@dataclass(frozen=True, repr=False)
class DataKey(Grant):
    """The key of one encrypted file."""

    key: bytes
