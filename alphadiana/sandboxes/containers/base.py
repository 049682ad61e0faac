"""What the container sandboxes share: their settings, and getting images ready before a run."""

import shutil
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from msgspec import convert
from pydantic import Field, field_validator

from alphadiana.context import AttemptContext
from alphadiana.errors import ConfigError, SetupError
from alphadiana.records import Task, digest
from alphadiana.sandboxes.base import Sandbox, SandboxConfig
from alphadiana.sandboxes.box import Box
from alphadiana.sandboxes.bubblewrap import Bubblewrap, BubblewrapBox
from alphadiana.sandboxes.containers.box import ContainerBox, Cores
from alphadiana.sandboxes.containers.images import Image, Source, is_path
from alphadiana.sandboxes.trial import try_out
from alphadiana.util.conda import conda_env
from alphadiana.util.files import install_lock, read_json, write_json
from alphadiana.util.paths import cache_dir

_FETCHES_AT_ONCE = 3


class ContainerConfig(SandboxConfig):
    # The manifest holds each image's digest, and that may not change.
    free = SandboxConfig.free | {"images"}

    image: str = Field("", description="For tasks that name none: an image's name, or a path.")
    images: dict[str, str] = Field(
        {},
        description="What to run in place of an image: another name, a folder with a root file "
        "system, a `.tar` from `docker save`, or a `.sif`. One `*` stands for any text.",
    )

    @field_validator("images")
    @classmethod
    def _same_from_any_folder(cls, images: dict[str, str]) -> dict[str, str]:
        return {
            name: str(Path(place).expanduser().absolute()) if is_path(place) else place
            for name, place in images.items()
        }


class ContainerSandbox(Sandbox):
    """Runs tasks in images. A subclass says how its engine makes an image and starts one."""

    Config: ClassVar[type[ContainerConfig]] = ContainerConfig
    config: ContainerConfig
    box_class: ClassVar[type[ContainerBox]]
    packages: ClassVar[list[str]] = []  # the engine on conda-forge

    def install(self) -> Path:
        return conda_env(self.name, self.packages)

    def require_installed(self) -> None:
        cached = cache_dir() / "conda" / self.name / "bin"
        if not (shutil.which(self.name) or shutil.which(self.name, path=cached)):
            raise SetupError(
                f"{self.name} is not installed. Load your cluster's module for it, or run "
                f"`alphadiana install {self.name}`, which needs no root."
            )

    def make_image(self, source: Source, place: Path) -> Image:
        raise NotImplementedError

    def has_image(self, image: Image) -> bool:
        raise NotImplementedError

    @cached_property
    def shelf(self) -> Path:
        """The folder of this engine's images, with records that let every job start them."""
        return cache_dir() / "images" / self.name

    @cached_property
    def cores(self) -> Cores:
        return Cores()

    def fetch(self, source: Source) -> Image:
        def make(place: Path) -> Image:
            print(f"Preparing the image {source.name} for {self.name}", file=sys.stderr)
            return self.make_image(source, place)

        return self.shelved(source, make)

    def shelved(self, source: Source, make: Callable[[Path], Image]) -> Image:
        """The cached image, or a new one from `make`, which gets a path for its files."""
        place = self.shelf / source.stamp()[:32]
        record = place.with_suffix(".json")
        with install_lock(place):
            if record.exists() and self.has_image(image := convert(read_json(record), Image)):
                return image
            write_json(record, image := make(place), durable=True)
        return image

    def prepare(self, tasks: list[Task]) -> dict[str, Any]:
        sources = self._sources(tasks)
        with ThreadPoolExecutor(_FETCHES_AT_ONCE) as pool:
            prepared = dict(pool.map(self._ready, sources, sources.values()))
        if self.needs_private_network(task for task in tasks if not self.image_name(task)):
            try_out(self, {"network": True})
        if in_images := [task for task in tasks if self.image_name(task)]:
            network = self.needs_private_network(in_images)
            box = try_out(self, {"image": self.image_name(in_images[0]), "network": network})
            prepared["users"] = "root only" if box.has_one_user else "all"
        return prepared

    def new_box(self, context: AttemptContext) -> Box:
        if not (name := (context.environment or {}).get("image") or self.config.image):
            return BubblewrapBox(self, context)
        return self.box_class(self, context, convert(read_json(self._assignment(name)), Image))

    def image_name(self, task: Task) -> str:
        return (task.environment or {}).get("image") or self.config.image

    def _assignment(self, name: str) -> Path:
        return self.shelf / "assigned" / f"{digest((name, self.config.model_dump()))[:32]}.json"

    def _sources(self, tasks: Iterable[Task]) -> dict[str, Source]:
        sources: dict[str, Source] = {}
        stand_ins, needs_default = self.config.images, False
        for task in tasks:
            if (name := self.image_name(task)) in sources:
                continue
            if name and name == self.config.image:
                sources[name] = Source.named(name, {name: name} | stand_ins)
            elif name:
                sources[name] = Source.of(task, stand_ins)
            elif not task.environment:
                raise ConfigError(
                    f"task {task.task_id!r} names no image for {self.name} to run. Set "
                    "sandbox.config.image, or remove the `sandbox` block to use bubblewrap."
                )
            else:
                needs_default = True
        if needs_default:
            Bubblewrap().check()
        return sources

    def _ready(self, name: str, source: Source) -> tuple[str, str]:
        try:
            image = self.fetch(source)
        except SetupError as error:
            raise SetupError(
                f"cannot get the image {name}: {error}\nRun this once on a machine that is online "
                "and shares the cache, or name a copy of the image in sandbox.config.images."
            ) from None
        if image.user.partition(":")[0] not in ("", "0", "root"):
            raise ConfigError(
                f"the image {name} runs as the user {image.user!r}, and only root is supported. "
                "Leave its tasks out."
            )
        write_json(self._assignment(name), image)
        return name, image.digest
