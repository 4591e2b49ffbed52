"""Finds the image files in a watched folder that are new or have changed.

It polls, since a network share sends no change events, and paces itself by what a look costs.
"""

import heapq
import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from edge.base.folders import Walk, printable
from edge.base.mounts import listed_mounts, present_mounts
from edge.imaging.images import is_image_name

_SWEEP_REST = 60  # the pause between two full scans, in multiples of one scan's CPU time
_SWEEP_S = 0.1
_MOST_CLOSELY_WATCHED = 64


class FileChange(NamedTuple):
    """A file as it was at one look."""

    written_ns: int
    file: str
    stamp: str  # changes whenever the content may have


class Listing:
    """What a folder held at the last look."""

    def __init__(self, root: Path) -> None:
        self._root, self._walk = root, Walk(root)
        self.troubles: dict[str, str] = {}  # by subfolder that cannot be read
        self.handed_on: dict[str, str] = {}  # stamps by file; these are no longer reported
        self._folders: dict[str, tuple[str, set[str]]] = {}  # each one's stamp and files
        self._open: set[str] = set()  # reported, but not handed on
        self._rewritten: dict[str, None] = {}  # likely to be written again, so always looked at
        self._next_sweep = 0.0
        self._mounts = listed_mounts(root)

    def forget(self, file: str) -> None:
        self.handed_on.pop(file, None)
        self._open.add(file)

    def is_closely_watched(self, file: str) -> bool:
        return file in self._rewritten

    def look(self) -> list[FileChange]:
        """OSError if the folder is away."""
        began = time.thread_time()
        # Only a sweep sees every file rewritten in place, which leaves its folder's stamp alone.
        sweep = time.monotonic() >= self._next_sweep or not self._folders
        found = self._sweep() if sweep else self._new_names()
        suspects, self._open, changes = found.union(self._open, self._rewritten), set(), []
        for file in suspects:
            with suppress(OSError):
                status = os.stat(file)  # noqa: PTH116  (a Path per file would triple the cost)
                if (stamp := stamp_of(status)) != self.handed_on.get(file):
                    self._open.add(file)
                    changes.append(FileChange(status.st_mtime_ns, file, stamp))
        for change in heapq.nlargest(_MOST_CLOSELY_WATCHED, filter(self._may_recur, changes)):
            self._rewritten.pop(change.file, None)
            self._rewritten[change.file] = None
        for file in list(self._rewritten)[: -2 * _MOST_CLOSELY_WATCHED]:
            del self._rewritten[file]
        if sweep:
            rest = max(_SWEEP_S, _SWEEP_REST * (time.thread_time() - began))
            self._next_sweep = time.monotonic() + rest
        return changes

    def _may_recur(self, change: FileChange) -> bool:
        """It has been rewritten, or has a name such as latest.png or cam1.png."""
        return change.file in self.handed_on or not re.search(r"[0-9]{2}[^/\\]*$", change.file)

    def _sweep(self) -> set[str]:
        self._folders, self._walk = {}, Walk(self._root)
        troubles: dict[str, str] = {}
        files = self._list(str(self._root), troubles)
        self.troubles = troubles
        self._check_mounted(bool(files))
        if not self.handed_on.keys() <= files:
            self.handed_on = {file: self.handed_on[file] for file in files & self.handed_on.keys()}
        return files

    def _new_names(self) -> set[str]:
        found: set[str] = set()
        for folder, (stamp, _) in list(self._folders.items()):
            try:
                if stamp_of(os.stat(folder)) != stamp:  # noqa: PTH116
                    found |= self._list(folder, self.troubles)
            except OSError:
                self._next_sweep = 0
        return found

    def _list(self, folder: str, troubles: dict[str, str]) -> set[str]:
        """The files that are new in `folder` and in its new subfolders."""
        stamp, known = stamp_of(os.stat(folder)), self._folders.get(folder, ("", set()))[1]  # noqa: PTH116
        files, below = set(), set()
        for entry in self._walk.entries(folder):
            try:
                if entry.path in known or entry.path in self.handed_on:
                    files.add(entry.path)
                elif entry.is_dir():
                    if entry.path not in self._folders:
                        below |= self._list(entry.path, troubles)
                elif entry.is_file():
                    if is_image_name(Path(entry.name)):
                        files.add(entry.path)
                elif entry.is_symlink():
                    entry.stat()  # raises for a link to a share that is away
            except OSError as error:
                if os.path.lexists(entry.path):
                    troubles[entry.path] = f"{printable(entry.path)}: {error.strerror}"
        self._folders[folder] = stamp, files
        return (files - known) | below

    def _check_mounted(self, has_images: bool) -> None:
        """A share that is not mounted looks like an empty folder."""
        mounted = present_mounts(self._root)
        if not has_images and (away := self._mounts - mounted):
            self._folders = {}
            raise OSError(0, f"nothing is mounted at {max(away)}")
        self._mounts |= mounted


def stamp_of(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def changed_ns(stamp: str) -> int:
    """When the file was last written or moved, by the clock of its file system."""
    return int(stamp.rpartition(":")[2])
