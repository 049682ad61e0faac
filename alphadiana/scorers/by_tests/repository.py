"""A git repository in a sandbox: hiding its future from the agent, and taking the agent's diff."""

import re
from pathlib import PurePosixPath

from alphadiana.sandboxes.box import Box
from alphadiana.sandboxes.containers import guest

# A second repository holds the starting point, so that the diff is right whatever the agent
# commits, resets, configures or deletes in the first.
_PREAMBLE = """
set -eu
export HOME=/nonexistent XDG_CONFIG_HOME=/nonexistent GIT_CONFIG_NOSYSTEM=1
own=/opt/alphadiana/start.git
own_git() { git --git-dir=$own --work-tree=. "$@"; }
cd "$1"
"""
# Deleting references would leave the objects, so only HEAD's ancestry is packed and the rest goes.
_FORGET_THE_FUTURE = """
if ! git merge-base --is-ancestor "$2" HEAD || [ "$(git rev-list --count "$2..HEAD")" -gt 1 ]; then
    echo "the image's repository is not at the task's base commit, $2" >&2
    exit 1
fi
head=$(git rev-parse HEAD)
branch=$(git symbolic-ref -q HEAD || echo refs/heads/main)
git init -q --bare $own
git for-each-ref --merged HEAD --format='create %(refname) %(objectname)' refs/tags > $own/tags
{ echo "$head"; cut -d' ' -f3 $own/tags; } | git pack-objects -q --revs $own/objects/pack/pack
rm -f .git/info/refs
find .git -mindepth 1 -maxdepth 1 ! -name config ! -name info ! -name shallow ! -name modules \\
    -exec rm -rf {} +
git init -q
ln $own/objects/pack/* .git/objects/pack/
git symbolic-ref HEAD "$branch"
git update-ref HEAD "$head"
git update-ref --stdin < $own/tags
for remote in $(git remote); do git remote remove "$remote"; done
git reset -q

mkdir -p $own/info
{ cat .git/info/exclude || true; echo; cat; } > $own/info/exclude
cp -p .git/index $own/index
own_git add -A
own_git write-tree > $own/start
"""
# Status 1 is for a path that git passes over, such as a nested repository with no commit.
_DIFF = """
own_git add -A --ignore-errors >&2 || [ $? = 1 ]
echo "$2" > $own/info/attributes
own_git diff --cached --binary --no-renames "$(cat $own/start)"
"""


async def forget_the_future(box: Box, base_commit: str) -> None:
    targets = (PurePosixPath(mount.target) for mount in box.mounts)
    ours = [path.relative_to(box.workdir) for path in targets if path.is_relative_to(box.workdir)]
    ignored = "".join(re.sub(r"([][*?\\ ])", r"\\\1", f"/{path}") + "\n" for path in ours)
    await _run(box, _FORGET_THE_FUTURE, base_commit, ignored.encode())


async def diff(box: Box) -> bytes:
    """The agent's diff. A predictions file must be UTF-8, so other text makes a binary patch."""
    patch = await _run(box, _DIFF, "")
    try:
        patch.decode()
    except UnicodeDecodeError:
        return await _run(box, _DIFF, "* -diff")
    return patch


async def _run(box: Box, script: str, argument: str, stdin: bytes = b"") -> bytes:
    command = ["sh", "-c", _PREAMBLE + script, "sh", box.workdir, argument]
    return (await guest.run(box, "git", command, stdin)).stdout
