"""Finds the builds and layers among files that are already on disk."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from statistics import median

from edge.base.errors import FlawboxError
from edge.base.reasons import Reason
from edge.imaging.images import natural_order
from edge.tasks.assembling import Piece, WholePart
from edge.tasks.layer.assembler import check_number, name_pattern
from edge.tasks.layer.builds import PHASES
from edge.tasks.layer.file_names import Place, name_without_phase
from edge.tasks.layer.gathering import OpenBuild, file_time, find_copies
from edge.tasks.layer.prints import Print
from edge.tasks.layer.stops import SAME_PRINT_S, restarts
from edge.tasks.pairing import PairingSettings
from edge.tasks.stored_files import images_in, parts_of_each, stray

_QUICKEST_LAYER_S = 3
_Build = tuple[Path, str]  # its folder and its name
_Files = dict[Path, Place]
_Times = dict[int, dict[Path, float]]  # when each layer's files were written


def find_layers(
    paths: Sequence[Path], inputs: Sequence[str], settings: PairingSettings
) -> list[WholePart]:
    """The files that fit no layer, then each build's layers in order. Gaps are not listed."""
    finder = _LayerFinder(inputs, settings)
    return parts_of_each(paths, finder.add) + list(finder.layers())


class _LayerFinder:
    """Collects files by build, and then gives each build's to the box's own assembler."""

    def __init__(self, inputs: Sequence[str], settings: PairingSettings) -> None:
        self._inputs, self._settings = inputs, settings
        self._names = name_pattern(settings, inputs)
        self._builds: dict[_Build, _Files] = defaultdict(dict)
        self._asked_for: set[Path] = set()  # the others are here only as partners
        self._searched: set[Path] = set()

    def add(self, path: Path) -> list[WholePart]:
        """Returns the files that fit no layer."""
        root = (path if path.is_dir() else path.parent).resolve()
        files = images_in(root) if path.is_dir() else [root / path.name]
        build_folders = {file.parents[1] for file in files if _is_in_phase_folder(file)}
        strays, used = [], False
        for file in files:
            by_folders = self._settings.pattern == "folders" and not _is_in_phase_folder(file)
            if by_folders and build_folders.intersection(file.parents):
                continue  # such as a check picture in the build's folder
            try:
                if build := self._place(file, root):
                    used = True
                    self._asked_for.add(file)
                    self._add_partners(file, build[0], root)
            except FlawboxError as error:
                strays.append(stray(file, error))
        if not (used or strays):
            wanted = " or ".join(self._inputs)
            cause = (
                f"holds no {wanted} image" if path.is_dir() else f"the model takes only {wanted}"
            )
            raise FlawboxError(f"{path}: {cause}")
        return strays

    def layers(self) -> Iterator[WholePart]:
        for folder, name in sorted(self._builds, key=lambda key: (natural_order(key[0]), key[1])):
            for part in self._assemble(name, self._builds[folder, name]):
                if any(piece.path in self._asked_for for piece in part.images.values()):
                    yield replace(part, folder=folder, print_number=None)

    def _place(self, file: Path, root: Path) -> _Build | None:
        base = Path() if self._settings.pattern == "folders" else root
        if not (place := self._names.place(file.relative_to(base) if base == root else file)):
            return None
        folder = base / place.folder
        named = place.build != "/".join(place.folder.parts)  # by the file, not by its folders
        build = folder, place.build if named else folder.name
        self._builds[build][file] = place
        return build

    def _add_partners(self, file: Path, folder: Path, root: Path) -> None:
        if folder in self._searched or folder.is_relative_to(root):
            return
        self._searched.add(folder)
        for other in filter(_is_in_phase_folder, images_in(folder)):
            if len(other.parts) == len(file.parts):
                try:
                    self._place(other, folder)
                except FlawboxError:  # nobody asked for this one
                    continue

    def _assemble(self, name: str, files: _Files) -> list[WholePart]:
        """By number where that tells the layers apart, and otherwise by name."""
        copies = find_copies([file for file, place in files.items() if place.layer is not None])
        strays = [
            WholePart(file.stem, {files[file].input: Piece(path=file)}, error, name)
            for file, error in sorted(copies.items())
        ]
        files = {file: place for file, place in files.items() if file not in copies}
        stems = {(p.input, p.layer, name_without_phase(file)) for file, p in files.items()}
        uses = Counter((role, layer) for role, layer, _ in stems)
        shared = {layer for (_, layer), count in uses.items() if count > 1} | {None}
        numbered = {f: p.layer or 0 for f, p in files.items() if p.layer not in shared}
        names = {f: name_without_phase(f) for f in files if f not in numbered}
        ranks = {n: rank for rank, n in enumerate(sorted({*names.values()}, key=natural_order), 1)}
        by_name = self._gather(name, {f: ranks[n] for f, n in names.items()}, files)
        unnumbered = [replace(part, layer=None) for part in by_name]
        return strays + self._gather(name, numbered, files) + unnumbered

    def _gather(self, name: str, numbers: dict[Path, int], files: _Files) -> list[WholePart]:
        build = OpenBuild(name, self._inputs, self._settings, Print(1, self._settings.layer_step))
        taken: dict[tuple[int, str], Path] = {}
        written = _times_by_layer(numbers)
        strays, problems = [], _of_two_prints(written, self._settings)
        for file, layer in sorted(numbers.items(), key=lambda item: (item[1], item[0])):
            role, piece = files[file].input, Piece(path=file, label=files[file].label)
            try:
                check_number(layer, self._settings, piece)
                build.check_name(layer, role, piece)
            except FlawboxError as error:
                strays.append(WholePart(file.stem, {role: piece}, error, name))
                continue
            if (first := taken.setdefault((layer, role), file)) == file:
                build.add(layer, role, piece)
            else:
                cause = f"{first}: {file.name} claims the same layer; remove one"
                problems[layer] = FlawboxError(cause)
        return strays + [
            replace(
                part,
                problem=problems.get(part.layer or 0) or self._missing(part),
                written_at=file_time(written.get(part.layer or 0, {}).values()),
            )
            for part in build.due(math.inf)
            if part.images
        ]

    def _missing(self, part: WholePart) -> FlawboxError | None:
        if not (missing := " or ".join(role for role in self._inputs if role not in part.images)):
            return None
        present = next(iter(part.images.values())).path
        return Reason.MISSING_IMAGE.because(f"{present} has no {missing} image")


def _times_by_layer(numbers: dict[Path, int]) -> _Times:
    written: _Times = defaultdict(dict)
    for file, layer in numbers.items():
        with suppress(OSError):  # reading it will say why
            written[layer][file] = file.stat().st_mtime
    return written


def _of_two_prints(written: _Times, settings: PairingSettings) -> dict[int, FlawboxError]:
    """The layers at which a second print stopped overwriting the first.

    Where that would be most layers, and their newer files came all at once, a folder was copied.
    """
    files = ((at, layer) for layer, times in written.items() for at in times.values())
    begun = restarts(files, settings.layer_step)
    allowed = max(SAME_PRINT_S, settings.deadline_s or 0)
    apart = {
        layer: Reason.MISSING_IMAGE.because(
            f"{max(times, key=times.__getitem__)} was written long after its partner, "
            "which may be of an earlier print"
        )
        for layer, times in written.items()
        if max(times.values()) - min(times.values()) > allowed
        or any(min(times.values()) < at <= max(times.values()) for at in begun)
    }
    newer = sorted(max(written[layer].values()) for layer in apart)
    pace = median([later - at for at, later in pairwise(newer)] or [0])
    return {} if 2 * len(apart) > len(written) and pace < _QUICKEST_LAYER_S else {**apart}


def _is_in_phase_folder(file: Path) -> bool:
    return file.parent.name.lower() in PHASES
