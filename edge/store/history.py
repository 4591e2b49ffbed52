"""Looks up stored results. Safe from any thread or process while the box runs."""

import json
import re
import unicodedata
from collections.abc import Iterator
from datetime import datetime
from itertools import takewhile
from pathlib import Path
from typing import Any, get_args

import cv2
import numpy as np
from pydantic import ValidationError

from edge.base.findings import Verdict
from edge.base.result import Result, build_title
from edge.imaging.inspection import Inspection
from edge.store.database import IMAGE_FOLDER, Database, caseless
from edge.store.selection import EVERYTHING, Selection

SAMPLE = 2  # in the column `collected`, where 0 marks the results that count as production
_PAGE, _LAYER_PAGE = 200, 50
_LAST_CHARACTER = "\U0010ffff"


class History:
    """Reads the stored results."""

    def __init__(self, state_dir: Path, database: Database | None = None) -> None:
        self._database = database or Database(state_dir, writable=False)
        self._images = state_dir / IMAGE_FOLDER

    def get(self, result_id: str) -> Result | None:
        return next(iter(self._results("WHERE id = ?", result_id)), None)

    def find(
        self,
        limit: int = 50,
        before: int | None = None,
        verdict: Verdict | None = None,
        part_id: str | None = None,
        build: str | None = None,
        layer: int | None = None,
        collected: bool | None = None,
        with_images: bool = False,
        brief: bool = False,
        selection: Selection = EVERYTHING,
    ) -> list[Result]:
        """Newest first, below seq `before`. `part_id` matches the start, in either case.

        `#39` also finds seq 39. `brief` leaves out the lists of defects, which are slow to read.
        """
        # A unary plus keeps SQLite from choosing that column's index over a more selective one.
        narrow = "+" if part_id or build is not None else ""
        tests: dict[str, object] = {
            f"{narrow}seq < ?": before,
            f"{narrow}verdict = ?": verdict,
            "build = ?": build,
            "layer = ?": layer,
        }
        given = {test: value for test, value in tests.items() if value is not None}
        given |= _tests(selection)
        clauses, values = list(given), list(given.values())
        if part_id:
            clause, own_values = _starting_with(part_id)
            clauses.append(clause)
            values += own_values
        if collected is not None:
            clauses.append(f"collected = {int(collected)}")
        if with_images:
            clauses.append("seq IN (SELECT seq FROM images)")
        where = " AND ".join(clauses) or "1"
        chosen = f"SELECT seq FROM results WHERE {where} ORDER BY {narrow}seq DESC LIMIT ?"
        clause = f"WHERE seq IN ({chosen}) ORDER BY seq DESC"
        return self._results(clause, *values, limit, brief=brief)

    def after(self, seq: int, limit: int = _PAGE) -> list[Result]:
        """Oldest first."""
        return self._results("WHERE seq > ? ORDER BY seq LIMIT ?", seq, limit)

    def select(self, selection: Selection) -> Iterator[Result]:
        """Oldest first, a page at a time."""
        tests, seq = _tests(selection), 0
        clause = f"WHERE {' AND '.join([*tests, 'seq > ?'])} ORDER BY seq LIMIT {_PAGE}"
        while page := self._results(clause, *tests.values(), seq):
            yield from page
            seq = page[-1].seq or 0

    def of_part(self, key: str, selection: Selection) -> list[Result]:
        """The results with this part id, in either case, or with this id of their own."""
        start, values = _starting_with(key)
        clause = f"WHERE ({start} AND caseless(part_id) = ?) OR id = ?"
        found = self._results(clause, *values, caseless(key), key.lower())
        return list(filter(selection.holds, found))

    def samples(self, limit: int) -> list[Result]:
        """The runs of golden samples, newest first."""
        return self._results("WHERE collected = ? ORDER BY seq DESC LIMIT ?", SAMPLE, limit)

    def stored_at(self, seq: int) -> float:
        return self._database.value("SELECT stored_at FROM results WHERE seq = ?", seq) or 0

    def was_collected(self, result_id: str) -> bool:
        return self._database.value("SELECT collected FROM results WHERE id = ?", result_id) == 1

    def first_of(self, build: str) -> Result | None:
        clause = "WHERE seq = (SELECT min(+seq) FROM results WHERE build = ?)"
        return next(iter(self._results(clause, build, brief=True)), None)

    def builds(self) -> list[str]:
        """Each print's `build_title`, the most recent first."""
        rows = self._database.read("SELECT name FROM builds ORDER BY last_seq DESC")
        return [name for (name,) in rows]

    def ends_of(self, build: str) -> list[int]:
        """Each `seq` after which this print was given its verdicts."""
        if not self._database.read("SELECT 1 FROM sqlite_master WHERE name = 'ended_builds'"):
            return []  # format 1, opened by a reader that cannot migrate it
        query = "SELECT seq FROM ended_builds WHERE name = ?"
        return [seq for (seq,) in self._database.read(query, build)]

    def last_layers(self) -> dict[str, int]:
        """The highest layer with a result, by build."""
        query = "SELECT name, last_layer FROM builds WHERE last_layer IS NOT NULL"
        return dict(self._database.read(query))

    def latest_print(self, build: str) -> list[Result]:
        """The results of a build's newest print, oldest first, without defects and CAD."""
        number = self._database.value("SELECT latest FROM prints WHERE build = ?", build)
        column = "json_remove(json, '$.defects', '$.cad')"
        return self._parsed(column, "WHERE build = ? ORDER BY +seq", build_title(build, number))

    def recall(self, key: str, default: Any = None) -> Any:
        """What the box has noted under this key."""
        text = self._database.value("SELECT value FROM state WHERE key = ?", key)
        return default if text is None else json.loads(text)

    def each_layer(self, build: str, after_seq: int = 0) -> Iterator[Result]:
        """In layer order, without defects. A layer that was inspected again is listed again.

        It reads a few at a time, since each may list hundreds of parts.
        """
        query = "SELECT seq FROM results WHERE build = ? AND +seq > ? ORDER BY layer, seq"
        seqs = [seq for (seq,) in self._database.read(query, build, after_seq)]
        for first in range(0, len(seqs), _LAYER_PAGE):
            page = seqs[first : first + _LAYER_PAGE]
            clause = f"WHERE seq IN ({', '.join('?' * len(page))}) ORDER BY layer, seq"
            yield from self._results(clause, *page, brief=True)

    def models_of(self, build: str) -> list[str]:
        query = "SELECT DISTINCT json_extract(json, '$.model') FROM results WHERE build = ?"
        return [model for (model,) in self._database.read(query, build) if model]

    def counts(self, since: datetime) -> dict[Verdict, int]:
        """Without the frames that were only collected."""
        query = (
            "SELECT count(*) FROM results WHERE verdict = ? AND captured_at >= ? AND collected = 0"
        )
        return {v: self._database.value(query, v, since.timestamp()) for v in get_args(Verdict)}

    def images(self, result_id: str) -> dict[str, Path]:
        """The frames as they arrived, by input name; empty once the quota has dropped them."""
        query = "SELECT input, file FROM images JOIN results USING (seq) WHERE id = ?"
        paths = {name: self._images / file for name, file in self._database.read(query, result_id)}
        return paths if all(path.exists() for path in paths.values()) else {}

    def images_of(self, result: Result) -> dict[str, Path]:
        return self.images(result.id)

    def with_images(self, limit: int | None = None) -> Iterator[tuple[Result, dict[str, Path]]]:
        """Results that still have their images, newest first."""
        before, count = None, 0
        while page := self.find(_PAGE, before, with_images=True):
            for result in page:
                if count == limit:
                    return
                if images := self.images(result.id):
                    count += 1
                    yield result, images
            before = page[-1].seq

    def classes(self, result_id: str) -> list[str]:
        """The names of the values in a result's mask; empty if the mask is blank."""
        query = "SELECT classes FROM masks JOIN results USING (seq) WHERE id = ?"
        return (self._database.value(query, result_id) or "").split()

    def mask_png(self, result_id: str, source: str | None = None) -> bytes | None:
        """The full-size class-index mask of one side, or of the worst; None for an error."""
        result = self.get(result_id)
        return self.mask_of(result, source) if result else None

    def mask_of(self, result: Result, source: str | None = None) -> bytes | None:
        is_worst = not source or source == result.source
        side = result if is_worst else result.sides.get(source or "")
        if not side or side.verdict == "error":
            return None
        if is_worst:
            query = "SELECT stride, cells_png FROM masks WHERE seq = ?"
            rows = self._database.read(query, result.seq)
        else:
            query = "SELECT stride, cells_png FROM side_masks WHERE seq = ? AND source = ?"
            rows = self._database.read(query, result.seq, source)
        if not rows:  # a blank mask is not stored
            if side.verdict == "fail":
                return None
            return Inspection("pass", size=side.size, cells=np.zeros(0, np.uint8)).mask_png
        stride, png = rows[0]
        if stride == 1:
            return png
        cells = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_UNCHANGED)
        return Inspection(side.verdict, size=side.size, cells=cells, stride=stride).mask_png

    def _results(self, clause: str, *values: object, brief: bool = False) -> list[Result]:
        column = "json_remove(json, '$.defects')" if brief else "json"
        return self._parsed(column, clause, *values)

    def _parsed(self, column: str, clause: str, *values: object) -> list[Result]:
        rows = self._database.read(f"SELECT {column} FROM results {clause}", *values)
        try:
            return [Result.model_validate_json(text) for (text,) in rows]
        except ValidationError as error:
            raise self._database.report_damage("a result cannot be read") from error


def _starting_with(text: str) -> tuple[str, list[object]]:
    """The condition on a part id, with its values. The index knows the case of ASCII only."""
    text = unicodedata.normalize("NFC", text)
    plain = "".join(takewhile(str.isascii, text))
    clause = "part_id >= ? AND part_id < ?"
    values: list[object] = [plain, plain + _LAST_CHARACTER]
    if plain != text:
        values.append(caseless(text))
        clause += " AND instr(caseless(part_id), ?) = 1"
    if number := re.fullmatch("#([0-9]{1,18})", text):
        return f"({clause} OR seq = ?)", [*values, int(number[1])]
    return clause, values


def _tests(selection: Selection) -> dict[str, object]:
    """The conditions in SQL, with their values."""
    tests = {
        "+captured_at >= ?": selection.since and selection.since.timestamp(),
        "+captured_at < ?": selection.until and selection.until.timestamp(),
        "json_extract(json, '$.product') = ? COLLATE NOCASE": selection.product or None,
    }
    return {test: value for test, value in tests.items() if value is not None}
