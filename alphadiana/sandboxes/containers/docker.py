"""Docker, for machines that have its daemon."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

from alphadiana.errors import SetupError
from alphadiana.sandboxes.containers.oci import OciBox, OciSandbox

_ALTERNATIVES = "`sandbox: {name: apptainer}` and `podman` need no daemon."


class DockerBox(OciBox):
    def memory_kills(self) -> int:
        return super().memory_kills() + cgroup_kills(Path(f"/proc/{self.top_pid}/cgroup"))


def cgroup_kills(membership: Path, groups: Path = Path("/sys/fs/cgroup")) -> int:
    """How many processes the kernel has killed at the memory limit of a process's cgroup."""
    with suppress(OSError):
        places = dict(line.split(":", 2)[1:] for line in membership.read_text().splitlines())
        if "memory" in places:  # version 1
            events = Path(f"{groups}/memory{places['memory']}/memory.oom_control").read_text()
        else:
            events = Path(f"{groups}{places.get('')}/memory.events").read_text()
        counts = dict(re.findall(r"(\w+) (\d+)", events))
        # With no `oom` of the group's own, it was the machine that ran out.
        return 0 if counts.get("oom") == "0" else int(counts.get("oom_kill", 0))
    return 0


class Docker(OciSandbox):
    name = "docker"
    box_class = DockerBox

    def check(self) -> None:
        if not shutil.which(self.name):
            raise SetupError(f"docker is not installed. {_ALTERNATIVES}")
        try:
            self.engine("version", "--format", "{{.Server.Version}}", seconds=30)
        except SetupError as error:
            raise SetupError(f"Docker's daemon does not answer: {error}\n{_ALTERNATIVES}") from None

    def run_options(self, box: OciBox) -> list[str]:
        # Its processes are root's, so the watchdog can see them, but not end or pin them.
        words = ["--memory", f"{box.limits.memory_mb}m", "--cap-drop", "MKNOD"]
        if cpus := box.environment.get("cpus"):
            words += ["--cpus", str(min(cpus, len(self.cores)))]
        return words
