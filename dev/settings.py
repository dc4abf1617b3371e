"""What is decided when a cluster is created, and holds until it is taken down."""

import random
import socket
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from forestay.dev.choices import DEFAULT_SHAPE, DriverName, Shape
from forestay.dev.https import LOOPBACK
from forestay.install.errors import InstallError
from forestay.install.tools import DEFAULT_KUBERNETES

# Below the range for outgoing connections, one of which could take the port of a restarting program.
_PORTS = range(20000, 30000)


class Settings(BaseModel, frozen=True):
    driver: DriverName
    api_port: int
    kubernetes_etcd_ports: tuple[int, int]
    forestay_port: int
    forestay_etcd_ports: tuple[int, int]
    service_proxy_port: int | None = None
    in_cluster: bool = False
    nodes: int = 1
    kubernetes: str = DEFAULT_KUBERNETES
    addons: bool = False

    def is_at_least(self, kubernetes: str) -> bool:
        return int(self.kubernetes.partition(".")[2]) >= int(kubernetes.partition(".")[2])

    @property
    def service_proxy(self) -> str | None:
        return f"http://{LOOPBACK}:{self.service_proxy_port}" if self.service_proxy_port else None

    @classmethod
    def choose(cls, driver: DriverName, in_cluster: bool = False, shape: Shape = DEFAULT_SHAPE) -> Self:
        ports = free_ports(7)
        return cls(
            driver=driver,
            api_port=ports[0],
            kubernetes_etcd_ports=(ports[1], ports[2]),
            forestay_port=ports[3],
            forestay_etcd_ports=(ports[4], ports[5]),
            service_proxy_port=None if driver is DriverName.CONTROL_PLANE else ports[6],
            in_cluster=in_cluster,
            nodes=shape.nodes or 1,
            kubernetes=shape.kubernetes or DEFAULT_KUBERNETES,
            addons=shape.addons,
        )

    @classmethod
    def read(cls, file: Path) -> Self | None:
        try:
            return cls.model_validate_json(file.read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError:
            raise InstallError(f"{file} is damaged. Run `forestay dev down`, then `up` again.") from None

    def write(self, file: Path) -> None:
        draft = file.with_suffix(".new")
        draft.write_text(self.model_dump_json(indent=2))
        draft.replace(file)


def free_ports(count: int) -> list[int]:
    found = []
    for port in random.SystemRandom().sample(_PORTS, len(_PORTS)):
        with socket.socket() as probe:
            try:
                probe.bind((LOOPBACK, port))
            except OSError:
                continue
        found.append(port)
        if len(found) == count:
            return found
    raise InstallError(f"Fewer than {count} ports from {_PORTS[0]} to {_PORTS[-1]} are free on {LOOPBACK}.")
