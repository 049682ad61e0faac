"""Apptainer, as most clusters have it. Its images are files in the cache, which every node sees."""

import json
import os
import pwd
import re
import shutil
import subprocess
import tempfile
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

from msgspec.structs import replace
from pydantic import Field

from alphadiana.context import AttemptContext
from alphadiana.errors import AttemptFailed
from alphadiana.sandboxes.containers import guest
from alphadiana.sandboxes.containers.base import ContainerConfig, ContainerSandbox
from alphadiana.sandboxes.containers.box import ContainerBox
from alphadiana.sandboxes.containers.images import Image, Source, output_of
from alphadiana.sandboxes.containers.podman import Podman
from alphadiana.sandboxes.containers.tasks import tree_digest
from alphadiana.sandboxes.mounts import Mount
from alphadiana.sandboxes.network import NAME_SERVER
from alphadiana.util.conda import conda_env
from alphadiana.util.scratch import remove_tree

_ISOLATION = [
    *("--userns", "--containall", "--no-init", "--no-eval", "--no-umask", "--cwd", "/"),
    *("--no-mount", "tmp,home,cwd,hostfs,bind-paths"),
]
_LAYER = "/opt/alphadiana/layer"
# A line of `apptainer sif list`: the part's number, its first byte and its kind.
_SIF_PART = re.compile(r"(?m)^(\d+) *\|.*\|(\d+)-\d+ *\|(JSON|FS)")


class ApptainerConfig(ContainerConfig):
    free = ContainerConfig.free | {"unpack"}

    unpack: bool | None = Field(
        None,
        description="Keep images as folders, and not as `.sif` files, which need `/dev/fuse` on "
        "every node. Default: only if this machine denies it.",
    )


class ApptainerBox(ContainerBox):
    sandbox: "Apptainer"

    def __init__(self, sandbox: "Apptainer", context: AttemptContext, image: Image) -> None:
        super().__init__(sandbox, context, image)
        self._layers = self.new_folder("layers")
        for name in ("dev", "proc", "sys"):
            (self._layers / "first" / "upper" / name).mkdir(parents=True)
        for name in ("upper", "work", "root"):
            (self._layers / "second" / name).mkdir(parents=True)
        self._top_layer = [self._layers]
        self.after_start.insert(0, self.connect_network)
        if sandbox.has_user_range:
            self.collectors.append(self._disown)

    def outer_environment(self) -> dict[str, str]:
        # Variables such as APPTAINER_BIND, which sites set, would open this machine to the agent.
        return {"PATH": self.sandbox.environment["PATH"], "HOME": str(self.root)}

    def command(self, launcher: list[str], mounts: list[Mount]) -> list[str]:
        confine = guest.script(self, self.launcher_python(), "confine")
        own_network = ["--net", "--network", "none", "--dns", NAME_SERVER]
        return [
            *(*self.sandbox.as_root, "--hostname", "sandbox", "--overlay", f"{self._layers}/first"),
            *([] if self.shares_network else own_network),
            *self.mount_words([*mounts, Mount(self._layers / "second", _LAYER, writable=True)]),
            *(self.image.handle, *confine, str(int(os.getuid() == 0)), _LAYER, *launcher),
        ]

    async def try_out(self) -> None:
        try:
            await guest.run(self, "`stat /`", ["sh", "-c", "stat / || true"], within=30)
        except AttemptFailed as error:
            raise AttemptFailed(
                f"{error}. With conda-forge's libfuse 3.18 it hangs: take this Apptainer off PATH "
                "and run `alphadiana install apptainer`, or set sandbox.config.unpack."
            ) from None

    def _disown(self) -> None:
        """Remove the files of the container's other users, which works only from inside."""
        mount = self.mount_words([Mount(self._layers, "/mnt", writable=True)])
        remove = ["rm", "-rf", "/mnt/first", "/mnt/second"]
        command = [*self.sandbox.as_root, *mount, self.image.handle, *remove]
        subprocess.run(command, env=self.outer_environment(), capture_output=True, check=False)


class Apptainer(ContainerSandbox):
    name = "apptainer"
    # Later builds of these two use conda-forge's libfuse 3.18, under which `statx` hangs.
    packages: ClassVar = ["apptainer=1.4", "fuse-overlayfs=1.15", "squashfuse=0.5"]
    Config = ApptainerConfig
    config: ApptainerConfig
    box_class = ApptainerBox

    @cached_property
    def program(self) -> str:
        return shutil.which(self.name) or str(self.install() / "bin" / self.name)

    @cached_property
    def environment(self) -> dict[str, str]:
        path = f"{Path(self.program).parent}:{os.environ.get('PATH', os.defpath)}"
        # The cache folder holds the finished image, so its layers need not be kept as well.
        return {"APPTAINER_DISABLE_CACHE": "1", **os.environ, "PATH": path}

    @cached_property
    def has_user_range(self) -> bool:
        ranges = Path("/etc/subuid")
        if os.getuid() == 0 or not (ranges.exists() and shutil.which("newuidmap")):
            return False
        owners = {line.partition(":")[0] for line in ranges.read_text().splitlines()}
        return bool(owners & {str(os.getuid()), pwd.getpwuid(os.getuid()).pw_name})

    @cached_property
    def as_root(self) -> list[str]:
        # This machine's `fakeroot` command would not load in an image with another C library.
        fake = ["--fakeroot", "--ignore-fakeroot-command"] if os.getuid() else []
        return [self.program, "--quiet", "exec", *_ISOLATION, *fake]

    def check(self) -> None:
        self.require_installed()
        self._run("version")

    def has_image(self, image: Image) -> bool:
        return Path(image.handle).exists()

    def fetch(self, source: Source) -> Image:
        image = super().fetch(source)
        unpacks = self.config.unpack
        if unpacks is None:
            unpacks = not os.access("/dev/fuse", os.R_OK | os.W_OK)
        if not unpacks or Path(image.handle).is_dir():
            return image
        return self.shelved(Source(f"{image.digest} unpacked"), partial(self._unpack, image))

    def make_image(self, source: Source, place: Path) -> Image:
        if source.path and source.path.is_dir():
            return Image(str(source.path), tree_digest(source.path))
        if source.path and source.path.suffix == ".sif":
            sif = source.path
        else:
            sif = place.with_suffix(".sif")
            with tempfile.TemporaryDirectory(prefix="alphadiana-image-") as scratch:
                self._run("build", "--force", sif, self._address(source, Path(scratch)))
        return Image.described(str(sif), tree_digest(sif), self._oci_config(sif))

    def _address(self, source: Source, scratch: Path) -> str:
        if not source.context:
            return f"docker-archive:{source.path}" if source.path else f"docker://{source.name}"
        # Apptainer reads no Dockerfile.
        archive = scratch / "image.tar"
        self._builder.engine("save", "--output", archive, self._builder.fetch(source).handle)
        return f"docker-archive:{archive}"

    @cached_property
    def _builder(self) -> Podman:
        builder = Podman()
        builder.setup({})
        return builder

    def _parts(self, sif: Path | str, kind: str) -> list[tuple[str, str]]:
        listed = _SIF_PART.findall(self._run("sif", "list", sif))
        return [(number, start) for number, start, its_kind in listed if its_kind == kind]

    def _oci_config(self, sif: Path) -> dict[str, Any]:
        parts = (self._run("sif", "dump", number, sif) for number, _ in self._parts(sif, "JSON"))
        return next((part for part in map(json.loads, parts) if "data" not in part), {})

    def _unpack(self, image: Image, folder: Path) -> Image:
        remove_tree(folder)
        start = self._parts(image.handle, "FS")[0][1]
        program = shutil.which("unsquashfs", path=self.environment["PATH"])
        program = program or str(conda_env("unsquashfs", ["squashfs-tools"]) / "bin/unsquashfs")
        # Device files are what it cannot make, and Apptainer brings its own.
        options = ["-no-xattrs", "-no-exit-code", "-offset", start, "-dest", str(folder)]
        output_of([program, *options, image.handle], self.environment)
        return replace(image, handle=str(folder))

    def _run(self, *arguments: str | Path) -> str:
        return output_of([self.program, "--quiet", *arguments], self.environment)
