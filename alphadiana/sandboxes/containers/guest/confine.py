"""Apptainer's first process. It makes the container like Podman's, then becomes the launcher.

confine.py IS_REAL_ROOT LAYER COMMAND...
"""

# pathlib is slow to import.
# ruff: noqa: PTH102, PTH106, PTH123
import ctypes
import os
import sys

# chown, dac_override, fowner, fsetid, kill, setgid, setuid, setpcap, net_bind_service, sys_chroot
# and setfcap: Podman's defaults.
KEPT = 0x800405FB
_CAPABILITY_VERSION, _PR_CAPBSET_DROP = 0x20080522, 24
_BIND, _BIND_TREE, _PRIVATE_TREE, _REMOUNT_READ_ONLY, _DETACH = 0x1000, 0x5000, 0x44000, 0x102F, 2
_KERNEL_SETTINGS = (b"/proc/sys", b"/proc/sysrq-trigger", b"/proc/irq", b"/proc/bus")

libc = ctypes.CDLL(None, use_errno=True)


def require(result: int, what: str) -> None:
    if result:
        sys.exit(f"cannot {what}: {os.strerror(ctypes.get_errno())}")


def mount(source: bytes, target: bytes, flags: int) -> None:
    require(libc.mount(source, target, None, ctypes.c_ulong(flags), None), f"mount {target!r}")


def mounts() -> list[tuple[bytes, list[bytes]]]:
    """Each mount point, with its type and options."""
    with open("/proc/self/mountinfo", "rb") as table:
        rows = [line.split() for line in table]
    return [(row[4].decode("unicode_escape").encode("latin-1"), row[-3:]) for row in rows]


def mend_overlay(layer: bytes) -> None:
    """Apptainer mounts the kernel's overlay without `userxattr`, and then none of the image's
    folders can be removed. So a second overlay, which has it, goes on top and becomes the root."""
    table = dict(mounts())
    kind, _, options = table.pop(b"/")
    if kind != b"overlay" or b"userxattr" in options:
        return
    mount(b"/", b"/", _PRIVATE_TREE)  # it is unbindable, which a lower layer may not be
    root = layer + b"/root"
    options = b"userxattr,lowerdir=/,upperdir=%s/upper,workdir=%s/work" % (layer, layer)
    require(libc.mount(b"overlay", root, b"overlay", ctypes.c_ulong(0), options), "mount a layer")
    for point in table:
        if point != layer and not any(point.startswith(outer + b"/") for outer in table):
            mount(point, root + point, _BIND_TREE)
    os.chdir(root)
    require(libc.pivot_root(b".", b"."), "change the root")
    require(libc.umount2(b".", _DETACH), "leave the old root")
    os.chdir("/")
    try:
        os.rmdir(layer)
        os.mkdir(layer)
    except OSError:
        sys.exit("TMPDIR must be on a local disk with extended attributes, such as ext4 or XFS")


def protect_kernel_settings() -> None:
    """Make the kernel's settings read-only: they obey a real root even without capabilities."""
    for path in filter(os.path.exists, _KERNEL_SETTINGS):
        mount(path, path, _BIND)
    for path, _ in mounts():
        if path in _KERNEL_SETTINGS or (path + b"/").startswith(b"/sys/"):
            mount(path, path, _REMOUNT_READ_ONLY)


def drop_capabilities() -> None:
    """Keep only Podman's capabilities. With all, root could make read-only mounts writable."""
    with open("/proc/sys/kernel/cap_last_cap") as last:
        numbers = range(int(last.read()) + 1)
    for number in numbers:
        if not KEPT >> number & 1:
            require(libc.prctl(_PR_CAPBSET_DROP, ctypes.c_ulong(number)), "drop a capability")
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0)
    require(libc.capset(header, (ctypes.c_uint32 * 6)(KEPT, KEPT)), "drop capabilities")


if __name__ == "__main__":
    mend_overlay(os.fsencode(sys.argv[2]))
    if int(sys.argv[1]):
        protect_kernel_settings()
    drop_capabilities()
    os.execv(sys.argv[3], sys.argv[3:])
