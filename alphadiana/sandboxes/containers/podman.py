"""Podman: this machine's, or else conda-forge's, with its settings and store in the cache."""

import json
import os
import re
import shutil
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from alphadiana.errors import SetupError
from alphadiana.records import digest
from alphadiana.sandboxes.containers.oci import OciBox, OciSandbox
from alphadiana.util.files import replacing

_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1)[:/]")


class Podman(OciSandbox):
    name = "podman"
    store_field = "{{.Store.GraphRoot}}"
    packages: ClassVar = ["podman=5"]
    build_options = ("--format", "docker", "--network", "host")  # that format knows SHELL

    def check(self) -> None:
        self.require_installed()
        try:
            self.engine("images", "--quiet")
        except SetupError as error:
            raise SetupError(
                f"Podman does not work here: {error}\nIt needs user namespaces, and a local disk "
                "for its store. On a cluster, use `sandbox: {name: apptainer}`."
            ) from None

    @property
    def private_network(self) -> str:  # type: ignore[override]
        return "slirp4netns" if self._prefix else "private"

    @cached_property
    def program(self) -> list[str]:
        if not self._prefix:
            return [self.name]
        store = ["--root", str(self.shelf / "store"), "--runroot", str(self._runtime)]
        # Without a range in /etc/subuid, every file of an image must belong to its root.
        store += ["--storage-driver", "overlay", "--storage-opt", "overlay.ignore_chown_errors=1"]
        return [str(self._prefix / "bin" / "podman"), *store]

    @cached_property
    def environment(self) -> dict[str, str]:
        own = {"PODMAN_IGNORE_CGROUPSV1_WARNING": "1"}
        if prefix := self._prefix:
            home = self.shelf / "home"
            settings = self._write_settings(prefix, home / ".config" / "containers")
            own |= {
                "HOME": str(home),  # the one place where it looks for a user's policy.json
                "XDG_CONFIG_HOME": str(home / ".config"),
                "XDG_RUNTIME_DIR": str(self._runtime),
                "CONTAINERS_CONF": str(settings),
                "PATH": f"{prefix / 'bin'}:{os.environ.get('PATH', os.defpath)}",
            }
        return {**os.environ, **own}

    def run_options(self, box: OciBox) -> list[str]:
        return ["--no-hosts", "--http-proxy=false", "--image-volume", "ignore"]

    def pull(self, name: str) -> str:
        # As Docker does: a short name is on its hub, and a registry on this machine needs no TLS.
        plain = ["--tls-verify=false"] if _LOOPBACK.match(name) else []
        return self.engine("pull", "--quiet", *plain, f"docker://{name}").split()[-1]

    @cached_property
    def _prefix(self) -> Path | None:
        return None if shutil.which(self.name) else self.install()

    @cached_property
    def _runtime(self) -> Path:
        """Podman's state folder, which must be fixed for one store, and gone after a restart."""
        folder = Path(f"/dev/shm/alphadiana-{os.getuid()}-{digest(str(self.shelf))[:8]}")
        folder.mkdir(0o700, exist_ok=True)
        if folder.lstat().st_uid != os.getuid():
            raise SetupError(f"{folder} belongs to another user")
        return folder

    def _write_settings(self, prefix: Path, folder: Path) -> Path:
        def at(*paths: str) -> str:
            return ", ".join(json.dumps(str(prefix / path), ensure_ascii=False) for path in paths)

        settings = f"""
            [containers]
            seccomp_profile = {at("share/containers/seccomp.json")}
            [network]
            network_config_dir = "{self._runtime}/networks"
            [engine]
            conmon_path = [{at("bin/conmon")}]
            runtime = {at("bin/runc")}
            helper_binaries_dir = [{at("bin", "lib/podman", "libexec/podman")}]
            tmp_dir = "{self._runtime}/engine"
            cgroup_manager = "cgroupfs"
            events_logger = "none"
        """
        policy = (prefix / "etc/containers/policy.json").read_text()
        for name, text in {"containers.conf": settings, "policy.json": policy}.items():
            with replacing(folder / name) as file:
                file.write(text.encode())
        return folder / "containers.conf"
