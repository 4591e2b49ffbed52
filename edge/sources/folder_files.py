"""One file of a watched folder: whether it is whole, and its content as it was when it came."""

import os
import zlib
from dataclasses import dataclass
from pathlib import Path

from edge.base.folders import printable
from edge.base.reasons import Reason
from edge.imaging.images import read_image_bytes
from edge.sources.folder_listing import changed_ns, stamp_of
from edge.store.tickets import SeenFile
from edge.tasks.assembling import Piece

_PNG_END, _JPEG_END, _JPEG_SCAN = b"IEND\xaeB`\x82", b"\xff\xd9", b"\xff\xda"


@dataclass(eq=False, kw_only=True)
class Arrival(Piece):
    """A finished file that has no result yet."""

    stamp: str
    came_at: float  # by the box's clock, as near as is known
    was_there: bool = False  # when the box started
    product: str | None = None  # the one that was selected when it came
    digest: str | None = None  # once it has been read
    content: bytes | None = None  # kept where there is room, since the file may be overwritten

    @property
    def seen(self) -> SeenFile | None:
        return SeenFile(os.fsencode(self.path), self.stamp, self.digest) if self.digest else None

    @property
    def changed_ns(self) -> int:
        return changed_ns(self.stamp)

    def read(self) -> bytes:
        """Its own content, never a later file's."""
        if self.content is not None:
            return self.content
        content = read_image_bytes(self.path)
        digest = f"{len(content)}:{zlib.crc32(content):08x}"
        if self.digest != digest and (self.digest or self._has_changed()):
            self.digest = None
            raise Reason.REPLACED.because(f"{printable(self.path)} changed before it was inspected")
        self.digest = digest
        return content

    def _has_changed(self) -> bool:
        try:
            return not is_same_content(stamp_of(self.path.stat()), self.stamp)
        except OSError:
            return False


def is_same_content(stamp: str, other: str) -> bool:
    """By size and time of writing; a new owner or mode changes only the rest of a stamp."""
    return stamp.rpartition(":")[0] == other.rpartition(":")[0]


def has_its_end(path: Path) -> bool:
    """True for a PNG or JPEG that is written to its end. Other formats do not show it."""
    ending = path.suffix.lower()
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - len(_PNG_END), 0))
        tail = file.read()
        if ending == ".png":
            return tail == _PNG_END
        if ending not in (".jpg", ".jpeg") or not tail.endswith(_JPEG_END):
            return False
        # A thumbnail ends in the same way, but lies in a segment before the picture's own data.
        at = file.seek(2)
        while len(head := file.read(4)) == 4 and head[0] == 0xFF:
            if head.startswith(_JPEG_SCAN):
                return True
            at = file.seek(at + (1 if head[1] == 0xFF else 2 + int.from_bytes(head[2:], "big")))
        return False
