"""Podman and Docker, whose commands are nearly the same. Each keeps images in its own store."""

import json
import os
import resource
import tarfile
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any

from alphadiana.errors import ConfigError
from alphadiana.sandboxes.containers.base import ContainerSandbox
from alphadiana.sandboxes.containers.box import ContainerBox
from alphadiana.sandboxes.containers.images import Image, Source, output_of
from alphadiana.sandboxes.containers.tasks import as_roots
from alphadiana.sandboxes.mounts import Mount


class OciBox(ContainerBox):
    sandbox: "OciSandbox"

    def outer_environment(self) -> dict[str, str]:
        return self.sandbox.environment

    def command(self, launcher: list[str], mounts: list[Mount]) -> list[str]:
        network = "host" if self.shares_network else self.sandbox.private_network
        return [
            *(*self.sandbox.program, "run", "--rm", "--pull", "never", "--log-driver", "none"),
            *("--user", "0:0", "--workdir", "/", "--hostname", "sandbox", "--no-healthcheck"),
            *("--security-opt", "label=disable", "--shm-size", "1g"),
            *("--network", network if self.limits.network else "none"),
            *own_ulimits(),
            *self.sandbox.run_options(self),
            *self.mount_words(mounts),
            *("--entrypoint", launcher[0], self.image.handle, *launcher[1:]),
        ]


class OciSandbox(ContainerSandbox):
    box_class = OciBox
    private_network = "bridge"
    store_field = "{{.DockerRootDir}}"
    build_options: tuple[str, ...] = ()

    @cached_property
    def program(self) -> list[str]:
        return [self.name]

    @cached_property
    def environment(self) -> dict[str, str]:
        """The engine's environment. None of it reaches a container."""
        return dict(os.environ)

    def scratch_folders(self) -> list[Path]:
        store = self.engine("info", "--format", self.store_field)
        return [*super().scratch_folders(), Path(store.strip())]

    def run_options(self, box: OciBox) -> list[str]:
        return []

    def pull(self, name: str) -> str:
        """Download an image, and return the name that it has in the store."""
        self.engine("pull", "--quiet", name)
        return name

    def engine(self, *arguments: str | Path, seconds: float | None = None) -> str:
        return output_of([*self.program, *arguments], self.environment, seconds)

    def has_image(self, image: Image) -> bool:
        return image.digest in self._stored or image.digest in self._list_store()

    def make_image(self, source: Source, place: Path) -> Image:
        # A name of ours keeps it from being pruned when its public name moves on.
        tag = f"localhost/alphadiana:{place.name}"
        if source.context:
            self._build(source, tag)
        else:
            self.engine("tag", self._load(source.path) if source.path else self._find(source), tag)
        found: dict[str, Any] = json.loads(self.engine("image", "inspect", tag))[0]
        digest = f"sha256:{found['Id'].removeprefix('sha256:')}"
        return Image.described(tag, digest, found.get("Config") or {})

    @cached_property
    def _stored(self) -> set[str]:
        return self._list_store()

    def _list_store(self) -> set[str]:
        return set(self.engine("images", "--quiet", "--no-trunc").split())

    def _find(self, source: Source) -> str:
        is_here = self.engine("images", "--quiet", source.name)
        return source.name if is_here else self.pull(source.name)

    def _build(self, source: Source, tag: str) -> None:
        assert source.context
        words = [*own_ulimits(), *self.build_options]
        for name, base in source.bases:
            words += ["--build-context", f"{name}=docker-image://{self.fetch(base).handle}"]
        self.engine("build", "--tag", tag, *words, source.context, seconds=source.seconds)

    def _load(self, path: Path) -> str:
        if path.suffix == ".sif":
            raise ConfigError(f"{self.name} cannot run {path}: use `sandbox: {{name: apptainer}}`")
        if path.is_file():
            return self.engine("load", "--quiet", "--input", path).split()[-1]
        with tempfile.NamedTemporaryFile(suffix=".tar") as file:
            with tarfile.open(file.name, "w") as archive:
                archive.add(path, ".", filter=as_roots)
            return self.engine("import", file.name).split()[-1]


def own_ulimits() -> list[str]:
    """Options for this process's limits. With an engine's higher defaults, nothing starts."""
    words = []
    for name, kind in (("nofile", resource.RLIMIT_NOFILE), ("nproc", resource.RLIMIT_NPROC)):
        most = resource.getrlimit(kind)[1]
        words += ["--ulimit", f"{name}={most}:{most}"]
    return words
