"""Build folders: `<build>/{fusion,spread}/<layer>.*`, or `<build>/<camera>/{fusion,spread}/`."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from edge.base.errors import FlawboxError
from edge.base.reasons import Reason
from edge.imaging.images import natural_order

PHASES = ("fusion", "spread")
LABELS = "labels"
EOS_NAME = re.compile(
    r"(?P<build>[^/]+)_(?P<layer>[0-9]{1,9})_[0-9]{3}_[0-9]{3}_"
    r"After(?:(?P<fusion>Exposure)|(?P<spread>Recoating))$",
    re.IGNORECASE,
)
_CAMERA = re.compile(r"(?<=[0-9])[ _-]*cam(era)?[0-9]+", re.IGNORECASE)
_LAST_NUMBER = re.compile(r"(?<![0-9])(?P<layer>[0-9]{1,9})[^0-9]*$")


@dataclass(frozen=True)
class LayerFiles:
    """The image files of one layer."""

    name: str  # the first file's, without its ending
    layer: int | None
    files: dict[str, list[Path]]  # by input name; a sound layer has one each

    def file(self, role: str) -> Path:
        paths = self.files.get(role, [])
        if not paths:
            present = next(iter(self.files.values()))[0]
            raise Reason.MISSING_IMAGE.because(f"{present} has no {role} image")
        if len(paths) > 1:
            raise FlawboxError(f"{paths[0]}: {paths[1].name} claims the same layer; remove one")
        return paths[0]


def layer_number(name: str) -> int | None:
    """The last number in a file's name, but for a camera's; or an EOS name's layer field."""
    match = EOS_NAME.search(name) or _LAST_NUMBER.search(_CAMERA.sub("", name))
    return int(match["layer"]) if match else None


def subfolders(folder: Path) -> list[Path]:
    """In natural order, without what operating systems leave behind."""
    found = (path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))
    return sorted((path for path in found if path.is_dir()), key=natural_order)


def child(folder: Path, name: str) -> Path | None:
    """The entry of this lower-case name, in whatever case it was typed."""
    return next((path for path in sorted(folder.iterdir()) if path.name.lower() == name), None)


def input_folders(build: Path) -> dict[str, Path]:
    """The image folders of a build by input name; empty if `build` is not one.

    A camera's folder looks like a build. It is a camera if the labels lie beside it.
    """
    if found := _phase_folders(build):
        return found
    cameras = {
        f"{camera.name}/{phase}": folder
        for camera in subfolders(build)
        for phase, folder in _phase_folders(camera).items()
    }
    return cameras if child(build, LABELS) else {}


def match_layers(files: Mapping[str, Sequence[Path]]) -> list[LayerFiles]:
    """Groups files by layer number where that tells the layers apart, or else by name."""
    numbers = {path: layer_number(path.stem) for paths in files.values() for path in paths}
    shared: set[int | None] = set()
    for paths in files.values():
        uses = Counter({stem_key(path): numbers[path] for path in paths}.values())
        shared.update(number for number, count in uses.items() if count > 1)
    numbers = {path: None if number in shared else number for path, number in numbers.items()}
    by_number = None not in numbers.values()
    layers: dict[int | str | None, LayerFiles] = {}
    for role, paths in files.items():
        for path in paths:
            key = numbers[path] if by_number else stem_key(path)
            layer = layers.setdefault(key, LayerFiles(path.stem, numbers[path], {}))
            layer.files.setdefault(role, []).append(path)
    if by_number:
        return sorted(layers.values(), key=lambda layer: layer.layer or 0)
    return sorted(layers.values(), key=lambda layer: natural_order(layer.name))


def stem_key(path: PurePath) -> str:
    """The same for a name in any case, and with accents stored either way."""
    return unicodedata.normalize("NFC", path.stem).casefold()


def _phase_folders(folder: Path) -> dict[str, Path]:
    below = {path.name.lower(): path for path in subfolders(folder)}
    return {phase: below[phase] for phase in PHASES if phase in below}
