"""Lists the images that a command was given."""

from collections.abc import Callable, Iterable
from pathlib import Path

from edge.base.errors import FlawboxError
from edge.imaging.images import list_images
from edge.tasks.assembling import WholePart

MASK_ENDING, OVERLAY_ENDING, HEAT_ENDING = ".mask.png", ".overlay.jpg", ".heat.jpg"


def images_in(folder: Path) -> list[Path]:
    """In and below it, in natural order, without the pictures that an earlier run wrote."""
    pictures = MASK_ENDING, OVERLAY_ENDING, HEAT_ENDING
    found = [path for path in list_images(folder, True) if not path.name.endswith(pictures)]
    if not found:
        raise FlawboxError(f"{folder}: holds no PNG, JPEG, BMP or TIFF image")
    return found


def parts_of_each(
    paths: Iterable[Path], find: Callable[[Path], list[WholePart]]
) -> list[WholePart]:
    """What cannot be listed becomes a part with a problem, so that nothing goes unanswered."""
    parts = []
    for path in dict.fromkeys(paths):
        try:
            path.stat()
            parts += find(path)
        except FlawboxError as error:
            parts.append(stray(path, error))
        except OSError as error:
            parts.append(stray(path, FlawboxError(f"{error.filename or path}: {error.strerror}")))
    return parts


def stray(path: Path, problem: FlawboxError) -> WholePart:
    return WholePart(path.stem, problem=problem, folder=path.parent)
