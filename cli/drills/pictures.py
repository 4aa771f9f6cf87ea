"""Everything in a folder as one value, so that "nothing else changed" is one comparison."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath

# By relative path: a file's bytes, or None for a directory. The root itself is ".".
Picture = Mapping[str, bytes | None]


def take(root: Path) -> Picture:
    """Empty if there is nothing at `root`. Follows no link."""
    if root.is_symlink():
        return {".": b"a link to " + bytes(root.readlink())}
    if root.is_dir():
        picture: dict[str, bytes | None] = {".": None}
        for child in root.iterdir():
            picture |= placed(take(child), child.name)
        return picture
    return {".": root.read_bytes()} if root.exists() else {}


def placed(picture: Picture, path: str) -> dict[str, bytes | None]:
    """`picture` at the relative `path`, with the folders that lead there."""
    at = PurePosixPath(path)
    folders = dict.fromkeys(map(str, at.parents))
    return folders | {str(at / name): content for name, content in picture.items()}


def draw(picture: Picture, root: Path) -> None:
    for name, content in sorted(picture.items()):
        if content is None:
            (root / name).mkdir(exist_ok=True)
        else:
            (root / name).write_bytes(content)


def difference(found: Picture, expected: Picture) -> str:
    """Empty if there is none."""
    names = {
        "missing": expected.keys() - found.keys(),
        "left over": found.keys() - expected.keys(),
        "changed": {
            name for name in found.keys() & expected.keys() if found[name] != expected[name]
        },
    }
    return "; ".join(f"{how}: {', '.join(sorted(each))}" for how, each in names.items() if each)
