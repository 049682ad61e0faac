import io
import tarfile

import pytest

from alphadiana.errors import AttemptFailed
from alphadiana.util import snapshots


def test_a_snapshot_follows_no_link_and_unpacks_nothing_outside(tmp_path):
    (tmp_path / "secret").write_text("gold")
    (store := tmp_path / "store" / "notes").mkdir(parents=True)
    (store / "kept").write_text("mine")
    (store / "alias").symlink_to("kept")
    (store / "out").symlink_to(tmp_path / "secret")
    packed = snapshots.pack(store.parent)
    assert b"gold" not in packed
    with tarfile.open(fileobj=(grown := io.BytesIO(packed)), mode="a") as archive:
        archive.addfile(tarfile.TarInfo("../escaped"))
    snapshots.unpack(grown.getvalue(), copy := tmp_path / "copy")
    assert {path.name: path.read_text() for path in (copy / "notes").iterdir()} == {
        "kept": "mine",
        "alias": "mine",
    }
    assert not (tmp_path / "escaped").exists()
    with pytest.raises(AttemptFailed, match="more than"):
        snapshots.pack(store.parent, most_bytes=1024)
