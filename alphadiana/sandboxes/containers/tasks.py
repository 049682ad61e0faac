"""A task's own files and variables, on their way into a sandbox."""

import io
import os
import tarfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from alphadiana.records import digest
from alphadiana.util.files import file_sha256

# A value, or the name of a variable of this machine and its default.
Variables = Mapping[str, str | list[str]]


def values_of(variables: Variables | None) -> dict[str, str]:
    """Fill in the variables that this machine supplies. A run never stores their values."""
    return {
        name: value if isinstance(value, str) else os.environ.get(value[0], value[1])
        for name, value in (variables or {}).items()
    }


def as_roots(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return entry


def packed(folder: Path) -> bytes:
    """A tar file, with what links point to in place of the links."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", dereference=True) as archive:
        for child in sorted(folder.iterdir()):
            archive.add(child, child.name, filter=as_roots)
    return buffer.getvalue()


def tree_digest(root: Path, *, follow_links: bool = False) -> str:
    """A hash of a file, or of a folder's names, links, contents and executable bits."""
    if root.is_file():
        return f"sha256:{file_sha256(root)}"

    def entry(path: Path) -> Any:
        if path.is_symlink():
            return tree_digest(path) if follow_links else ascii(str(path.readlink()))
        is_data = path.is_file() and os.access(path, os.R_OK)
        return (tree_digest(path), bool(path.stat().st_mode & 0o100)) if is_data else None

    names = (path.relative_to(root) for path in root.rglob("*"))
    kept = (name for name in names if "__pycache__" not in name.parts)
    return f"sha256:{digest({ascii(str(name)): entry(root / name) for name in kept})}"
