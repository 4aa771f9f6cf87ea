"""A volume that knows what a power cut could leave of a folder.

A file's bytes and a directory's entries are safe once they have been synced. Until then the kernel
may have written either the old or the new back, for each inode separately. A rename is never torn
so that both names are lost, and a directory never has two.
"""

import os
import stat
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

from hookrun.journal.effects.seam import Effects


class Move(NamedTuple):
    origin: int
    old_name: str
    destination: int
    new_name: str
    node: int


class Image(NamedTuple):
    """By node, from the root at 0: a file's bytes, or a directory's nodes by name."""

    nodes: dict
    # For a crash that keeps the page cache: what is not safe yet.
    synced: dict | None = None
    moves: tuple = ()

    def key(self):
        return repr(sorted(self.nodes.items()))


class PowerVolume:
    """Wraps `volume` as `effects`. All of `root` counts as synced, except what `fresh` holds."""

    def __init__(self, volume, root, fresh=None, numbers=None):
        self.effects = Effects()
        for action in (name for name in vars(Effects) if not name.startswith("_")):
            setattr(self.effects, action, self._noting(action, getattr(volume, action)))
        # Each inode stays open, so that its number is not given to another.
        self._fds, self._nodes, self._moves = {}, {}, []
        self._numbers = count(max(numbers.values()) + 1 if numbers else 0)
        for path, node in (numbers or {}).items():
            self._adopt(os.open(path, os.O_RDONLY), node)
        self._node(root)
        self._synced = self._visible()
        if fresh:
            for node in _reachable(self._synced, self._node(fresh)):
                del self._synced[node]

    @classmethod
    def restored(cls, volume, root, image):
        """Replace what is in `root` with `image`, under new inode numbers."""
        paths = {}
        _draw(image.nodes, 0, Path(root), paths)
        self = cls(volume, root, numbers={path: node for node, path in paths.items()})
        if image.synced is not None:
            self._numbers = count(max(*image.synced, *image.nodes) + 1)
            self._synced, self._moves = dict(image.synced), list(image.moves)
        return self

    def close(self):
        for fd in self._fds.values():
            os.close(fd)

    def after_kill(self):
        return Image(self._visible(), dict(self._synced), tuple(self._moves))

    def after_power_cut(self):
        """Nothing unsynced survives; then each inode alone; then all but each one."""
        now = self._visible()
        now |= {node: self._read(node) for node in self._fds.keys() - now.keys()}
        safe = {node: type(state)() for node, state in now.items()} | self._synced
        dirty = {node for node in now if now[node] != safe[node]}
        for written in chain([set()], ({n} for n in dirty), (dirty - {n} for n in dirty)):
            nodes = safe | {node: now[node] for node in self._untorn(written, now)}
            yield Image({node: nodes[node] for node in _reachable(nodes, 0)})

    def _untorn(self, written, now):
        for move in self._moves * len(self._moves):
            if move.origin in written or (
                move.destination in written and isinstance(now.get(move.node), dict)
            ):
                written = written | {move.origin, move.destination}
        return written

    def _noting(self, action, act):
        def noted(*args, **keywords):
            result = act(*args, **keywords)
            self._visible()
            if action == "syncfs":
                self._synced, self._moves = self._visible(), []
            elif action == "fsync":
                self._sync(self._nodes.get(_inode(args[0])))
            elif action.startswith("rename"):
                self._note_move(*args, **keywords)
            return result

        # An idle commit is no step, and may come while another thread is listing a directory.
        return act if action == "commit" else noted

    def _note_move(self, old_name, new_name, src_dir_fd=None, dst_dir_fd=None):
        ends = [self._nodes.get(fd and _inode(fd)) for fd in (src_dir_fd, dst_dir_fd)]
        if None not in ends and ends[0] != ends[1]:
            node = self._read(ends[1])[new_name]
            self._moves.append(Move(ends[0], old_name, ends[1], new_name, node))

    def _sync(self, node):
        if node is None:
            return
        self._synced[node] = self._read(node)
        for move in [each for each in self._moves if node in (each.origin, each.destination)]:
            self._moves.remove(move)
            if node == move.origin:
                entries = self._synced.get(move.destination, {})
                self._synced[move.destination] = {**entries, move.new_name: move.node}
            elif isinstance(self._read(move.node), dict):
                entries = self._synced.get(move.origin, {})
                self._synced[move.origin] = {k: v for k, v in entries.items() if v != move.node}

    def _visible(self):
        nodes, waiting = {}, [0]
        for node in waiting:
            nodes[node] = state = self._read(node)
            waiting += state.values() if isinstance(state, dict) else ()
        return nodes

    def _read(self, node):
        fd = self._fds[node]
        if stat.S_ISDIR((info := os.fstat(fd)).st_mode):
            return {name: self._node(name, fd) for name in sorted(os.listdir(fd))}
        return os.pread(fd, info.st_size, 0)

    def _node(self, path, dir_fd=None):
        if (inode := _inode(path, dir_fd)) not in self._nodes:
            self._adopt(os.open(path, os.O_RDONLY, dir_fd=dir_fd), next(self._numbers))
        return self._nodes[inode]

    def _adopt(self, fd, node):
        self._fds[node], self._nodes[_inode(fd)] = fd, node


def _inode(path, dir_fd=None):
    info = os.stat(path, dir_fd=dir_fd)
    return info.st_dev, info.st_ino


def _reachable(nodes, root):
    found = [root]
    for node in found:
        found += nodes[node].values() if isinstance(nodes[node], dict) else ()
    return found


def _draw(nodes, node, path, paths):
    if node in paths:
        path.hardlink_to(paths[node])
        return
    paths[node] = path
    if isinstance(nodes[node], dict):
        path.mkdir()
        for name, child in nodes[node].items():
            _draw(nodes, child, path / name, paths)
    else:
        path.write_bytes(nodes[node])
