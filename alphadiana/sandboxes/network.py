"""A private network for a sandbox, which reaches what this machine does except for its loopback."""

import asyncio
import fcntl
import os
import shutil
import subprocess
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from alphadiana.errors import SandboxBroke, SetupError
from alphadiana.sandboxes.link import spawn
from alphadiana.util.conda import conda_env

NAME_SERVER = "10.0.2.3"  # slirp4netns passes its queries to this machine's, even on loopback
REMEDY = (
    "A private network needs slirp4netns and /dev/net/tun. Without them, take the network away, "
    "or set sandbox.config.host_network to share this machine's, with its local services."
)
_NS_GET_USERNS = 0xB701


@cache
def find_slirp() -> str:
    name = "slirp4netns"
    try:
        return shutil.which(name) or str(conda_env(name, [name]) / "bin" / name)
    except SetupError as error:
        raise SetupError(f"{error}\n{REMEDY}") from None


def resolver_settings() -> str:
    """This machine's resolv.conf, with a name server that the private network can reach."""
    file = Path("/etc/resolv.conf")
    lines = file.read_text(errors="replace").splitlines() if file.exists() else []
    kept = [line for line in lines if line.startswith(("search", "domain", "options"))]
    return "\n".join([f"nameserver {NAME_SERVER}", *kept, ""])


class PrivateNetwork:
    """Runs slirp4netns, which needs no root and ends when its input closes."""

    _process: asyncio.subprocess.Process | None = None

    async def connect(self, pid: int) -> None:
        """Link the network namespace of that process."""
        with ExitStack() as stack:
            try:
                network = stack.enter_context(Path(f"/proc/{pid}/ns/net").open("rb")).fileno()
            except (FileNotFoundError, ProcessLookupError):
                raise SandboxBroke("the sandbox broke: it was killed") from None
            # Under bubblewrap, the process's own user namespace has no rights over its network.
            owner = fcntl.ioctl(network, _NS_GET_USERNS)
            stack.callback(os.close, owner)
            command = [
                *(find_slirp(), "--configure", "--mtu=65520", "--disable-host-loopback"),
                *("--exit-fd=0", "--ready-fd=1", f"--userns-path=/proc/{os.getpid()}/fd/{owner}"),
                *("--netns-type=path", f"/proc/{pid}/ns/net", "tap0"),
            ]
            self._process = await spawn(command, subprocess.PIPE)
            assert self._process.stdout and self._process.stderr
            if not await self._process.stdout.read(1):
                said = (await self._process.stderr.read()).decode(errors="replace").strip()[-300:]
                raise SandboxBroke(f"slirp4netns cannot give the sandbox a network: {said}")

    def check(self) -> None:
        if self._process and self._process.returncode is not None:
            raise SandboxBroke("the sandbox lost its network: slirp4netns was killed")

    async def end(self) -> None:
        if self._process:
            assert self._process.stdin
            self._process.stdin.close()
            await self._process.communicate()
