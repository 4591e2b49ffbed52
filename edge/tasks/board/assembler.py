"""Gathers the sides of a board: from one trigger, or from files of the same name."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePath

from edge.base.errors import FlawboxError
from edge.base.folders import printable
from edge.base.messages import TriggerCommand
from edge.base.reasons import Reason
from edge.tasks.assembling import Piece, ShotList, SourceMap, WholePart, input_name, seconds_apart
from edge.tasks.board.recurrence import Recurrence
from edge.tasks.pairing import PairingSettings

BOARD_INPUT = "image"
_DEADLINE_S = 30
_MOST_REMEMBERED = 10_000
_SAME_PART_S = 600  # files written further apart than this, or the deadline, are of two parts

_Key = tuple[str, str]  # the folders' group, and the part's name in one spelling


@dataclass
class _Sides:
    """The images of one name that have come so far."""

    name: str
    since: float
    pieces: dict[str, Piece] = field(default_factory=dict)  # by source
    mixed_up: bool = False  # the name was used again before its last part was complete


class BoardAssembler:
    """The `Assembler` for boards."""

    def __init__(self, settings: PairingSettings, sources: SourceMap) -> None:
        self._sources, self._deadline_s = sources, settings.deadline_s or _DEADLINE_S
        self._pattern = settings.part_pattern and re.compile(settings.part_pattern, re.IGNORECASE)
        self._waiting: dict[_Key, _Sides] = {}  # oldest first
        self._behind: dict[_Key, Counter[str]] = {}  # images still to come for answered parts
        self._recurrences: dict[_Key, Recurrence] = {}  # the most recently used last
        self._due: list[WholePart] = []

    def add_file(self, piece: Piece, below: PurePath) -> bool:
        group = self._sources.folders[piece.source]
        key, name = self._identify(group, below)
        if self._recurrence(key).is_stale(piece.seen_at):
            del self._recurrences[key]
        sides, past = self._waiting.get(key), self._recurrence(key)
        is_partner = sides is not None and piece.source not in sides.pieces
        if sides and (
            self._are_apart(piece, sides)
            or (is_partner and past.is_out_of_step(piece, sides.pieces))
        ):
            self._answer(key)
        elif sides and piece.source in sides.pieces:
            side = piece.source or "image"
            self._answer(key, Reason.REPLACED.because(f"a newer {side} of {name} came too soon"))
            past.note_break([], piece.seen_at)
            if not past.parts:  # nothing else would tell the late images from the next part's
                self._behind.setdefault(key, Counter()).update(self._missing(group, sides))
            if len(self._behind) > _MOST_REMEMBERED:
                del self._behind[next(iter(self._behind))]
            self._waiting[key] = _Sides(name, piece.seen_at, mixed_up=True)
        elif not sides and (behind := self._behind.pop(key, Counter()))[piece.source]:
            # It may be the last part's, and would put every later pair out of step.
            self._behind[key] = behind - Counter([piece.source])
            self._due.append(_part(name, {piece.source: piece}, _mixed_up(name)))
            return True
        opened = _Sides(name, piece.seen_at, mixed_up=past.may_be_late(piece))
        sides = self._waiting.setdefault(key, opened)
        sides.pieces[piece.source] = piece
        if not self._missing(group, sides):
            self._answer(key, _mixed_up(name) if sides.mixed_up else None)
        return True

    def plan(self, command: TriggerCommand) -> ShotList:
        return ShotList({input_name(n, BOARD_INPUT): (n, None) for n in self._sources.cameras})

    def add_frames(self, plan: ShotList, pieces: Mapping[str, Piece]) -> None:
        self._due.append(WholePart(None, pieces))

    def due(self, now: float) -> list[WholePart]:
        while self._waiting:
            key, oldest = next(iter(self._waiting.items()))
            if now - oldest.since < self._deadline_s:
                break
            self._answer(key)
        due, self._due = self._due, []
        return due

    def worth_an_early_look(self) -> list[WholePart]:
        return []

    def new_build(self, name: str | None) -> None:
        raise FlawboxError("this box inspects boards, and has no builds")

    def _identify(self, group: str, below: PurePath) -> tuple[_Key, str]:
        text, name = printable(below.with_suffix("").as_posix()), printable(below.stem)
        if self._pattern:
            if not (match := self._pattern.search(text)) or not match["part"]:
                raise FlawboxError(f"{printable(str(below))}: the name does not fit part_pattern")
            text, name = match["part"], match["part"].rpartition("/")[2]
        return (group, unicodedata.normalize("NFC", text).casefold()), name

    def _recurrence(self, key: _Key) -> Recurrence:
        self._recurrences[key] = past = self._recurrences.pop(key, None) or Recurrence()
        if len(self._recurrences) > _MOST_REMEMBERED:
            del self._recurrences[next(iter(self._recurrences))]
        return past

    def _are_apart(self, piece: Piece, sides: _Sides) -> bool:
        apart = seconds_apart([piece, *sides.pieces.values()])
        return apart > max(_SAME_PART_S, self._deadline_s)

    def _missing(self, group: str, sides: _Sides) -> list[str]:
        folders = self._sources.folders.items()
        return [name for name, own in folders if own == group and name not in sides.pieces]

    def _answer(self, key: _Key, problem: FlawboxError | None = None) -> None:
        sides = self._waiting.pop(key)
        if not problem and (missing := self._missing(key[0], sides)):
            self._recurrence(key).note_break([] if sides.mixed_up else missing, sides.since)
            problem = Reason.MISSING_IMAGE.because(
                f"no {' or '.join(missing)} image of {sides.name} came in time"
            )
        elif not problem:
            self._recurrence(key).note_whole(sides.pieces)
        in_order = {n: sides.pieces[n] for n in self._sources.folders if n in sides.pieces}
        self._due.append(_part(sides.name, in_order, problem))


def _part(name: str, sides: Mapping[str, Piece], problem: FlawboxError | None) -> WholePart:
    images = {input_name(source, BOARD_INPUT): piece for source, piece in sides.items()}
    return WholePart(name, images, problem, folder=next(iter(sides.values())).path.parent)


def _mixed_up(name: str) -> FlawboxError:
    return Reason.REPLACED.because(f"two parts named {name} overlap, so their sides may be mixed")
