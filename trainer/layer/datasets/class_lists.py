"""Class names as users write them."""

from collections.abc import Sequence
from pathlib import Path

from edge.errors import FlawboxError
from edge.layer.classes import class_name

MAX_CLASSES = 250
_LONGEST_NAME = 64


def read_class_list(path: Path) -> list[str]:
    """One name a line, in the order of the class numbers."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise FlawboxError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    names = [class_name(line) for line in lines if not line.lstrip().startswith("#")]
    return checked_classes([name for name in names if name], path)


def checked_classes(names: Sequence[str], source: Path) -> list[str]:
    if not 2 <= len(names) <= MAX_CLASSES:
        raise FlawboxError(f"{source}: names {len(names)} class(es); needs 2 to {MAX_CLASSES}")
    for name in names:
        if names.count(name) > 1:
            raise FlawboxError(f"{source}: names the class {name} twice")
        if not name.isprintable() or not 0 < len(name) <= _LONGEST_NAME:
            raise FlawboxError(f"{source}: a class name needs 1 to {_LONGEST_NAME} letters")
    return list(names)
