"""A push to a Git repository, and which sources it concerns."""

from pydantic import BaseModel

from forestay.api.urls import is_oci, normalise_url


def repository_name(url: str) -> str | None:
    """The same for a repository's HTTPS and SSH addresses. A needless refresh is harmless, so it is loose."""
    try:
        normal = normalise_url(url)
    except ValueError:
        return None
    host, slash, path = normal.partition("://")[2].partition("/")
    name, _, port = host.rpartition(":")
    return None if is_oci(normal) else f"{name if port.isdigit() else host}{slash}{path}".lower()


class Push(BaseModel):
    repositories: list[str]
    """Its names, as `repository_name` gives them."""
    ref: str
    """Such as refs/heads/main."""

    def concerns(self, url: str | None, revision: str | None) -> bool:
        """Which branch is the remote's HEAD is for the remote to say, so any branch concerns it."""
        if revision in (None, "", "HEAD"):
            is_followed = self.ref.startswith("refs/heads/")
        else:
            is_followed = self.ref in (
                f"{start}{revision}" for start in ("", "refs/", "refs/heads/", "refs/tags/")
            )
        return is_followed and repository_name(url or "") in self.repositories
