"""Import only the part of kubernetes-asyncio that reads credentials.

Its packages import every generated API and model, which costs each process 40 MB and half a second. So they
are entered without running their own imports. The first use of a name that a package then lacks runs them.
"""

import importlib
import importlib.util
import sys
from types import ModuleType
from typing import Any

_LIBRARY = "kubernetes_asyncio"


def load_credential_readers() -> None:
    """After this, `kubernetes_asyncio.config` and `kubernetes_asyncio.client.Configuration` come cheap."""
    if _LIBRARY not in sys.modules:
        _enter(_LIBRARY)
        client = _enter(f"{_LIBRARY}.client")
        _enter(f"{_LIBRARY}.client.models")
        importlib.import_module(f"{_LIBRARY}.client.rest")
        for module, name in ("configuration", "Configuration"), ("api_client", "ApiClient"):
            setattr(client, name, getattr(importlib.import_module(f"{client.__name__}.{module}"), name))
        importlib.import_module(f"{_LIBRARY}.config")


def _enter(name: str) -> ModuleType:
    spec = importlib.util.find_spec(name)
    assert spec
    assert spec.loader
    loader = spec.loader
    package = sys.modules[name] = importlib.util.module_from_spec(spec)

    def complete(attribute: str) -> Any:
        del vars(package)["__getattr__"]
        loader.exec_module(package)
        return getattr(package, attribute)

    vars(package)["__getattr__"] = complete
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, package)
    return package
