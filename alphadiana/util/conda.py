"""Programs from conda-forge, installed in the cache folder with no root and no conda."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

from alphadiana.errors import SetupError
from alphadiana.util.files import install_lock
from alphadiana.util.paths import cache_dir


def conda_env(name: str, specs: list[str]) -> Path:
    """The prefix that holds these packages. Only the first call needs a network."""
    prefix = cache_dir() / "conda" / name
    receipt, wanted = prefix / "alphadiana-specs.txt", "\n".join(specs)

    def is_installed() -> bool:
        return receipt.exists() and receipt.read_text() == wanted

    if is_installed():
        return prefix
    with install_lock(prefix):
        if not is_installed():
            print(f"Installing {', '.join(specs)} in {prefix}", file=sys.stderr)
            command = [sys.executable, "-m", __name__, str(prefix), *specs]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                reason = done.stderr.strip().rpartition("Error: ")[2][-600:]
                raise SetupError(f"cannot install {', '.join(specs)} from conda-forge: {reason}")
            receipt.write_text(wanted)
    return prefix


async def _install(prefix: Path, specs: list[str]) -> None:
    import rattler

    packages = cache_dir() / "conda" / ".packages"
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=packages / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=packages, show_progress=False)


if __name__ == "__main__":
    asyncio.run(_install(Path(sys.argv[1]), sys.argv[2:]))
    os._exit(0)  # rattler's threads can crash an interpreter that shuts down in the usual way
