"""Installs the code that made a stored run, with that commit's locked dependencies."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

from alphadiana.errors import SetupError
from alphadiana.store import provenance
from alphadiana.store.manifest import Manifest
from alphadiana.util.paths import SHIPPED, cache_dir

_OTHERWISE = "To use the code installed now, add --current-code."


def python_for(manifest: Manifest) -> Path:
    """Return this interpreter if it has the run's code and packages, else set up one that has."""
    packages, commit = manifest.versions.packages, manifest.commit or ""
    if (
        manifest.sha256.code == provenance.code_sha256()
        and manifest.commit == provenance.source()["commit"]
        and packages.items() <= provenance.package_versions().items()
    ):
        return Path(sys.executable)
    if not re.fullmatch(r"[0-9a-f]{40,64}", commit):
        raise SetupError(f"the run was made by code without a commit. {_OTHERWISE}")
    checkout = cache_dir() / "checkouts" / str(commit)
    if not (checkout / "scripts" / "setup").exists():
        is_clone = (SHIPPED / ".git").exists()
        origin = str(SHIPPED) if is_clone else provenance.installed_from().get("url")
        if not origin:
            raise SetupError(f"there is no git repository to take {commit} from. {_OTHERWISE}")
        checkout.mkdir(parents=True, exist_ok=True)
        _run_in(checkout, "git", "init", "--quiet")
        _run_in(checkout, "git", "fetch", "--quiet", origin, commit)
        _run_in(checkout, "git", "checkout", "--quiet", "--force", commit)
    print(f"Using commit {commit}, in {checkout}", file=sys.stderr)
    extras = _extras(checkout, packages)
    _run_in(checkout, "env", f"PYTHON={sys.executable}", "scripts/setup", extras)
    return checkout / ".venv" / "bin" / "python"


def _extras(checkout: Path, packages: dict[str, str]) -> str:
    """List the optional extras that the run had installed."""
    project = tomllib.loads((checkout / "pyproject.toml").read_text())["project"]
    return ",".join(
        extra
        for extra, needs in project["optional-dependencies"].items()
        if extra != "dev" and all(re.split(r"[^\w-]", need)[0] in packages for need in needs)
    )


def _run_in(folder: Path, *command: str) -> None:
    try:
        subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
    except (OSError, subprocess.CalledProcessError) as error:
        reason = getattr(error, "stderr", "").strip()[-500:] or error
        raise SetupError(f"cannot set up commit {folder.name}: {reason}\n{_OTHERWISE}") from None
