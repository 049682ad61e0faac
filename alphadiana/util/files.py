"""Reading and hashing files, and writing one so that a crash leaves the old or the new, whole."""

import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from alphadiana.errors import StoreError


@contextmanager
def replacing(path: Path, *, durable: bool = False) -> Iterator[BinaryIO]:
    """Write a file whole or not at all. With `durable` it also survives a power cut."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.draft")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise StoreError(f"cannot write {path}: {error.strerror or error}") from error


def create_once(path: Path, data: bytes) -> None:
    """Write the file, unless another process has been quicker."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    with replacing(draft, durable=True) as file:
        file.write(data)
    try:
        path.hardlink_to(draft)
    except OSError:
        if not path.exists():  # a file system without hard links
            draft.replace(path)
    draft.unlink(missing_ok=True)


def install_lock(path: Path) -> AbstractContextManager[object]:
    """A lock that lets one process at a time install something at this path."""
    from filelock import FileLock

    return FileLock(f"{path}.lock")


def write_json(path: Path, value: Any, *, durable: bool = False) -> None:
    with replacing(path, durable=durable) as file:
        file.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def read_json(path: Path) -> Any:
    try:
        return msgspec.json.decode(path.read_bytes())
    except (OSError, msgspec.DecodeError) as error:
        raise StoreError(f"cannot read {path}: {error}") from error


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
