"""A folder that an agent wrote, as bytes and back. Links are kept as links, never followed."""

import io
from pathlib import Path

from backports import tarfile  # Debian 12's Python has no extraction filters

from alphadiana.errors import AttemptFailed

MAX_BYTES = 1 << 30


def pack(folder: Path, most_bytes: int = MAX_BYTES) -> bytes:
    buffer = io.BytesIO()

    def admit(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        if buffer.tell() + entry.size > most_bytes:
            raise AttemptFailed(f"{folder.name} holds more than {most_bytes >> 20} MB")
        path = folder / entry.name
        needed = 0o500 if entry.isdir() else 0o400 if entry.isfile() else 0
        if entry.mode & needed != needed:  # an agent may have locked its own files
            path.chmod(entry.mode | needed)
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        entry.mtime = int(entry.mtime)
        return None if entry.isdev() else entry

    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for child in sorted(folder.iterdir()):
            archive.add(child, child.name, filter=admit)
    return buffer.getvalue()


def unpack(snapshot: bytes, folder: Path) -> None:
    """Write a snapshot into a folder, without the entries that would reach outside it."""

    def admit(entry: tarfile.TarInfo, target: str) -> tarfile.TarInfo | None:
        try:
            return tarfile.data_filter(entry, target)
        except tarfile.FilterError:
            return None

    folder.mkdir(parents=True, exist_ok=True)
    with tarfile.open(fileobj=io.BytesIO(snapshot)) as archive:
        archive.extractall(folder, filter=admit)
