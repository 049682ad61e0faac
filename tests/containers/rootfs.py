"""A small root file system made of this machine's own programs. It stands in for a published
image, needs no network and no root, and takes seconds to build."""

import fcntl
import re
import shutil
import subprocess
from pathlib import Path

from alphadiana.records import digest
from alphadiana.util.paths import cache_dir

PROGRAMS = """
    bash sh env cat chmod cp cut dirname basename head tail id ln ls mkdir mktemp mv nproc readlink
    rm sleep sort stat touch tr uniq wc true false uname grep sed find git nohup setsid python3
"""
_REST_OF_GLIBC = ("libpthread.so.0", "libdl.so.2", "librt.so.1", "libutil.so.1")  # for harnesses
_SYSTEM = "/usr/bin:/bin"


def cached(build, *sources):
    """Built once for each version of the files that describe it, so that images are too."""
    version = digest([Path(source).read_text() for source in (__file__, *sources)])
    root = cache_dir() / "test-root-file-systems" / version[:12]
    root.parent.mkdir(parents=True, exist_ok=True)
    with root.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not root.exists():
            shutil.rmtree(draft := root.with_suffix(".draft"), ignore_errors=True)
            build(draft)
            draft.rename(root)
    return root


def build(root):
    for folder in ("usr/bin", "usr/lib", "usr/lib64", "etc", "root", "tmp", "var/tmp"):
        (root / folder).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    for name in ("bin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/bash\n")
    (root / "etc/group").write_text("root:x:0:\n")

    programs = [shutil.which(name, path=_SYSTEM) for name in PROGRAMS.split()]
    where = "import os; print(os.path.dirname(os.__file__))"
    library = Path(output(shutil.which("python3", path=_SYSTEM), "-c", where).strip())
    unneeded = shutil.ignore_patterns("test", "config-*", "site-packages", "ensurepip", "lib2to3")
    shutil.copytree(library, root / library.relative_to("/"), ignore=unneeded)
    needed = output("ldd", *programs, *library.glob("lib-dynload/*.so"))
    libraries = set(re.findall(r"(/\S+) \(0x", needed))
    beside = Path(re.search(r"(/\S+)/libc\.so", needed)[1])
    libraries |= {str(beside / name) for name in _REST_OF_GLIBC if (beside / name).exists()}
    for file in {*programs, *libraries}:
        (root / file[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file, root / file[1:])


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout
