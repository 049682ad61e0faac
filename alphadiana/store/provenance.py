"""Which code is running."""

import hashlib
import json
import platform
import subprocess
from functools import cache
from importlib import metadata
from typing import Any

from alphadiana import __version__
from alphadiana.records import digest
from alphadiana.util.paths import PACKAGE, SHIPPED


@cache
def code_sha256() -> str:
    """A hash of the source, the same for a checkout and for a wheel built from it."""
    sources = {str(path.relative_to(PACKAGE)): path for path in PACKAGE.rglob("*.py")}
    for path in (SHIPPED / "Snakefile", *SHIPPED.glob("workflow/rules/*.smk")):
        sources[path.name] = path
    return digest({name: hashlib.sha256(p.read_bytes()).hexdigest() for name, p in sources.items()})


def git(*arguments: str) -> str | None:
    """Run git in the checkout and return its output, or None if that is not possible."""
    if not (SHIPPED / ".git").exists():
        return None
    try:
        done = subprocess.run(["git", "-C", SHIPPED, *arguments], capture_output=True, text=True)
    except OSError:
        return None
    return done.stdout.strip() if done.returncode == 0 else None


@cache
def source() -> dict[str, Any]:
    """The version and the commit. `dirty` means changed files, or untracked code."""
    commit, dirty = git("rev-parse", "HEAD"), None
    if commit:
        changes = git("--no-optional-locks", "status", "--porcelain") or ""
        code = ("?? alphadiana/", "?? workflow/")
        dirty = any(line[:2] != "??" or line.startswith(code) for line in changes.splitlines())
    elif commit := installed_from().get("vcs_info", {}).get("commit_id"):
        dirty = False
    return {"version": __version__, "commit": commit, "dirty": dirty}


def installed_from() -> dict[str, Any]:
    """What pip recorded of an install from a folder or a git URL."""
    try:
        record = metadata.distribution("alphadiana").read_text("direct_url.json")
    except metadata.PackageNotFoundError:
        return {}
    return json.loads(record) if record else {}


@cache
def package_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for distribution in metadata.distributions():
        # The head of the file is enough; parsing whole READMEs as e-mail is slow.
        head = (distribution.read_text("METADATA") or "")[:2000].splitlines()
        fields = dict(line.split(": ", 1) for line in reversed(head) if ": " in line)
        if "Name" in fields and "Version" in fields:
            versions.setdefault(fields["Name"].lower(), fields["Version"])
    return dict(sorted(versions.items()))
