"""One local cluster, from `up` to `down`. Every step of `up` starts only what is not running."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from forestay.dev.choices import DEFAULT_SHAPE, Behaviour, DriverName, Shape
from forestay.dev.control_plane import ControlPlane
from forestay.dev.credentials import Credentials
from forestay.dev.daemons import Daemons
from forestay.dev.directory import Directory
from forestay.dev.in_cluster import Host, install_forestay
from forestay.dev.kind.driver import Kind, delete_cluster
from forestay.dev.node.driver import Node
from forestay.dev.node.sandbox import Sandbox
from forestay.dev.server import start_forestay
from forestay.dev.settings import Settings
from forestay.dev.shapes import check_shape, difference, obstacle
from forestay.dev.site import Site
from forestay.install.errors import InstallError
from forestay.install.pki import write_private
from forestay.install.tools import DEFAULT_KUBERNETES, install_tools


class Driver(Protocol):
    runs_pods: bool

    def start(self) -> None: ...

    def expose(self, port: int) -> None:
        """Let kube-apiserver reach this port of the machine's loopback, under the same number."""

    def push_image(self, name: str, behaviour: Behaviour) -> str:
        """Make a test image, and return its full name."""


# In the order in which `auto` tries them.
_DRIVERS: dict[DriverName, Callable[[Site], Driver]] = {
    DriverName.NODE: Node,
    DriverName.KIND: Kind,
    DriverName.CONTROL_PLANE: ControlPlane,
}
_HOSTS: dict[DriverName, Callable[[Site], Host]] = {DriverName.NODE: Node, DriverName.KIND: Kind}


class LocalCluster:
    def __init__(self, path: Path, report: Callable[[str], None] = lambda message: None) -> None:
        self.directory = Directory(path)
        self._report = report
        self._daemons = Daemons(self.directory)
        self._credentials = Credentials(self.directory.state / "pki")
        self._settings_file = self.directory.state / "settings.json"

    @property
    def site(self) -> Site:
        settings = Settings.read(self._settings_file)
        if settings is None:
            raise InstallError(
                f"There is no cluster in {self.directory.path}. Start one with `forestay dev up`."
            )
        tools = install_tools(self._report, settings.kubernetes)
        return Site(self.directory, settings, self._credentials, self._daemons, tools, self._report)

    @property
    def driver(self) -> Driver:
        site = self.site
        return _DRIVERS[site.settings.driver](site)

    @property
    def host(self) -> Host:
        site = self.site
        return _HOSTS[site.settings.driver](site)

    def up(
        self, driver: DriverName = DriverName.AUTO, in_cluster: bool = False, shape: Shape = DEFAULT_SHAPE
    ) -> None:
        with self._starting():
            self._start_kubernetes(driver, in_cluster, shape)
            self.start_forestay()

    def up_without_forestay(
        self, driver: DriverName = DriverName.AUTO, in_cluster: bool = False, shape: Shape = DEFAULT_SHAPE
    ) -> None:
        with self._starting():
            self._start_kubernetes(driver, in_cluster, shape)

    def start_forestay(self, arguments: Sequence[str] = ()) -> None:
        site = self.site
        if site.settings.in_cluster:
            install_forestay(site, self.host)
        else:
            self.driver.expose(site.settings.forestay_port)
            start_forestay(site, arguments)

    def down(self) -> bool:
        """End every process and delete the data. Returns whether there was a cluster."""
        if not self.directory.is_claimed:
            return False
        with self.directory.locked():
            existed = self.directory.state.exists()
            self._tear_down()
        return existed

    @contextmanager
    def _starting(self) -> Iterator[None]:
        """A new cluster that fails to start leaves only logs. One that existed before keeps its data."""
        self.directory.claim()
        with self.directory.locked():
            is_new = not self._settings_file.exists()
            try:
                yield
            except BaseException:
                if is_new:
                    self._tear_down()
                raise

    def _start_kubernetes(self, wanted: DriverName, in_cluster: bool, shape: Shape) -> None:
        if in_cluster and wanted is DriverName.CONTROL_PLANE:
            raise InstallError("--in-cluster needs pods, which control-plane does not run. Use node or kind.")
        check_shape(shape)
        settings = Settings.read(self._settings_file)
        if settings is None:
            self._create_with_first_working(wanted, in_cluster, shape)
        elif made_with := difference(settings, shape):
            raise InstallError(
                f"The cluster in {self.directory.path} was made with {made_with}. "
                "To change that, run `forestay dev down` first, or choose another --dir."
            )
        elif in_cluster and not settings.in_cluster:
            raise InstallError(
                f"In the cluster in {self.directory.path}, Forestay runs outside. "
                "To use --in-cluster, run `forestay dev down` first, or choose another --dir."
            )
        elif wanted in (DriverName.AUTO, settings.driver):
            self.driver.start()
        else:
            raise InstallError(
                f"The cluster in {self.directory.path} uses the {settings.driver} driver. "
                f"To use {wanted}, run `forestay dev down` first, or choose another --dir."
            )
        self.directory.link_programs(self.site.tools)
        if not self.directory.kubeconfig.exists():  # the user may have chosen a namespace in it
            write_private(self.directory.kubeconfig, self._credentials.kubeconfig("admin").read_bytes())

    def _create_with_first_working(self, wanted: DriverName, in_cluster: bool, shape: Shape) -> None:
        candidates = (_HOSTS if in_cluster else _DRIVERS) if wanted is DriverName.AUTO else [wanted]
        able = [name for name in candidates if not obstacle(name, shape)]
        if not able:
            raise InstallError(obstacle(wanted, shape))
        install_tools(self._report, shape.kubernetes or DEFAULT_KUBERNETES)  # its failure is no driver's
        *preferred, last = able
        for name in preferred:
            try:
                self._create(name, in_cluster, shape)
            except (InstallError, OSError) as error:
                self._report(f"The {name} driver did not start: {error}")
            else:
                return
        try:
            self._create(last, in_cluster, shape)
        except (InstallError, OSError) as error:
            can_do_less = (
                last is DriverName.NODE and not in_cluster and not obstacle(DriverName.CONTROL_PLANE, shape)
            )
            advice = "\nTry --driver control-plane, which needs no privileges but runs no pods."
            raise InstallError(
                f"The {last} driver did not start: {error}{advice if can_do_less else ''}"
            ) from error

    def _create(self, driver: DriverName, in_cluster: bool, shape: Shape) -> None:
        self._tear_down()
        self.directory.state.mkdir(mode=0o700)
        settings = Settings.choose(driver, in_cluster, shape)
        self._credentials.create(settings.api_port, settings.nodes)
        settings.write(self._settings_file)
        self.driver.start()

    def _tear_down(self) -> None:
        Sandbox(self.directory, self._daemons).destroy()
        delete_cluster(self.directory.state)
        self.directory.remove_state()
