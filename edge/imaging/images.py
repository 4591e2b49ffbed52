"""The one place where image files become pixels, for the trainer and the box alike."""

import io
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import simplejpeg

from edge import MAX_PIXELS
from edge.base.errors import FlawboxError
from edge.base.folders import is_clutter, walk_files
from edge.imaging.bit_depth import Bits, evident_bits, tagged_bits, to_eight_bits
from edge.imaging.jpeg_filler import without_filler

Image = np.ndarray  # uint8, [H, W] grey or [H, W, 3] RGB

IMAGE_ENDINGS = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff"})
MAX_FILE_BYTES = 8 * MAX_PIXELS
_FORMATS = ("PNG", "JPEG", "BMP", "TIFF")
_MOST_PREVIEWS = 16
_SUBFILE_TAG, _REDUCED = 254, 1
_MP_ENTRIES = 0xB002
_MOST_CLASS_VALUES, _NEAR_BLACK = 8, 32
_ORIENTATION_TAG = 0x0112
# EXIF orientation: whether to mirror, then how many quarter turns clockwise.
_ORIENTATIONS = {
    2: (True, 0),
    3: (False, 2),
    4: (True, 2),
    5: (True, 3),
    6: (False, 1),
    7: (True, 1),
    8: (False, 3),
}

PIL.Image.MAX_IMAGE_PIXELS = None  # _opened holds the limit, with a message of our own
warnings.filterwarnings("ignore", module="PIL")  # about damaged metadata that we do not read


def is_image_name(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_ENDINGS and not is_clutter(path.name)


def natural_order(path: Path | str) -> list[int | str]:
    """A sort key under which layer 10 follows layer 9."""
    parts = re.split(r"([0-9]+)", str(path).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def list_images(folder: Path, recursive: bool = False) -> list[Path]:
    """A folder's images in natural order, without hidden files and folders."""
    if not folder.is_dir():
        raise FlawboxError(f"{folder}: no such folder")
    try:
        files = walk_files(folder) if recursive else filter(Path.is_file, folder.iterdir())
        return sorted(filter(is_image_name, files), key=natural_order)
    except OSError as error:
        raise FlawboxError(f"{error.filename}: {error.strerror}") from error


def read_image(path: Path) -> Image:
    return decode_image(read_image_bytes(path), str(path))


def read_image_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise FlawboxError(f"{path}: larger than the limit of {MAX_FILE_BYTES >> 20} MB")
        return path.read_bytes()
    except OSError as error:
        raise FlawboxError(f"{path}: {error.strerror}") from error


def decode_image(content: bytes, name: str) -> Image:
    """Upright 8-bit pixels. A frame for a model is read by `Frame.decode`, which knows depths."""
    values = decode_values(content, name)
    return values if values.dtype == np.uint8 else to_eight_bits(values, evident_bits(values, name))


def decode_values(content: bytes, name: str, bits: Bits | None = None) -> np.ndarray:
    """Upright pixels: uint8, or uint16 where neither `bits` nor the file tells their depth.

    Alpha is dropped, and colour with equal channels becomes grey.
    """
    with _opened(content, name) as header:
        if header.format in ("JPEG", "MPO"):
            values = _decode_jpeg(content, header)
        else:
            if header.format == "PNG":
                header.verify()  # libpng would complain on stderr
            values = _decode_other(content, name)
            if values.dtype == np.uint16 and (bits := bits or tagged_bits(header, content, values)):
                values = to_eight_bits(values, bits)
    return grey_if_colourless(values)


def grey_if_colourless(pixels: Image) -> Image:
    if pixels.ndim == 3 and _is_grey(pixels[::16, ::16]) and _is_grey(pixels):
        return cv2.extractChannel(pixels, 0)
    return pixels


def with_channels(image: Image, channels: int, name: str) -> Image:
    """`image` as [H, W, channels], for a model of 1 or 3 channels."""
    if image.ndim == 2 and channels == 3:
        raise FlawboxError(f"{name}: the image is grey, but the model needs colour")
    if image.ndim == 3 and channels == 1:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    return np.atleast_3d(image)


def read_labels(path: Path) -> np.ndarray:
    """The class number of each pixel, uint8 [H, W]: a palette image's indices, or grey values."""
    with _opened(read_image_bytes(path), str(path)) as opened:
        values = np.asarray(PIL.ImageOps.exif_transpose(opened))
    if values.ndim == 3:
        if values.shape[2] > 2 and not _is_grey(values):
            raise FlawboxError(
                f"{path}: labels are in colour; save class numbers as grey or palette"
            )
        values = values[..., 0]
    if values.min() < 0 or values.max() > 255:
        raise FlawboxError(f"{path}: holds class numbers outside 0 to 255")
    return values.astype(np.uint8)


def read_palette(path: Path) -> np.ndarray | None:
    """The colours [n, 3] of a palette image; None for any other."""
    with _opened(read_image_bytes(path), str(path)) as opened:
        return _palette(opened)


def read_mask(path: Path) -> np.ndarray:
    """A boolean [H, W] from a mask saved as 0/1, 0/255, colour, palette or transparency."""
    with _opened(read_image_bytes(path), str(path)) as opened:
        lossy, upright = opened.format == "JPEG", PIL.ImageOps.exif_transpose(opened)
    stored, palette = np.asarray(upright), _palette(upright)
    if palette is not None or upright.has_transparency_data or stored.ndim == 3:
        colours = np.asarray(upright.convert("RGBA"))
        values, alpha = colours[..., :3].max(2), colours[..., 3]
        if alpha.min() < alpha.max():
            painted = alpha > alpha.max() // 2
            shown = values[painted]
            if not shown.min() < _NEAR_BLACK <= shown.max():  # else it is black and white within
                return painted
            values = values * painted
        elif values.min() >= _NEAR_BLACK and values.min() < 255:  # the background is not black
            if palette is not None and (stored == 0).any():
                return stored != 0
            if upright.mode in ("RGB", "RGBA", "P") and not lossy:
                return _differs_from_commonest(colours)
    else:
        values = stored
    # Smoothing or JPEG leaves many levels, unlike class numbers, and a faint halo among them.
    smooth = values.max() >= 2 * _NEAR_BLACK and len(np.unique(values)) > _MOST_CLASS_VALUES
    return values > (values.max() // 2 if lossy or smooth else 0)


def encode_image(image: np.ndarray, ending: str) -> bytes:
    """A grey or RGB image as a file with this ending, such as ".png"."""
    if image.ndim == 3 and image.shape[2] == 3:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    return cv2.imencode(ending, image)[1].tobytes()


def encode_frame(frame: Image, ending: str) -> bytes:
    """For a frame that may be trained on: usual JPEG smooths away the noise that the box sees."""
    if ending != ".jpg":
        return encode_image(frame, ending)
    pixels, grey = np.ascontiguousarray(np.atleast_3d(frame)), frame.ndim == 2
    return simplejpeg.encode_jpeg(
        pixels, 100, "GRAY" if grey else "RGB", "Gray" if grey else "444", False
    )


def write_image(path: Path, image: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_image(image, path.suffix))


@contextmanager
def _opened(content: bytes, name: str) -> Iterator[PIL.Image.Image]:
    try:
        with PIL.Image.open(io.BytesIO(content), formats=_FORMATS) as opened:
            if opened.width * opened.height > MAX_PIXELS:
                raise FlawboxError(
                    f"{name}: {opened.width}x{opened.height} is past the limit of "
                    f"{MAX_PIXELS // 10**6} megapixels"
                )
            if _has_more_pages(opened):
                raise FlawboxError(f"{name}: holds several pages; save each as a file of its own")
            yield opened
    except PIL.UnidentifiedImageError as error:
        raise FlawboxError(f"{name}: not a readable PNG, JPEG, BMP or TIFF image") from error
    except (OSError, SyntaxError, ValueError, IndexError, TypeError, struct.error) as error:
        raise FlawboxError(f"{name}: the image is cut off or damaged") from error


def _decode_jpeg(content: bytes, header: PIL.Image.Image) -> Image:
    """Twice as fast as OpenCV, and it refuses damaged data that OpenCV would fill with grey."""
    grey = header.mode == "L"
    space = "GRAY" if grey else "RGB"
    try:
        pixels = simplejpeg.decode_jpeg(content, space, strict=True)
    except ValueError:
        pixels = simplejpeg.decode_jpeg(without_filler(content), space, strict=True)
    mirrored, turns = _ORIENTATIONS.get(header.getexif().get(_ORIENTATION_TAG, 1), (False, 0))
    pixels = pixels[..., 0] if grey else pixels
    if mirrored:
        pixels = cv2.flip(pixels, 1)
    return cv2.rotate(pixels, turns - 1) if turns else pixels


def _decode_other(content: bytes, name: str) -> np.ndarray:
    values = cv2.imdecode(
        np.frombuffer(content, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH
    )
    if values is None:
        raise OSError
    if values.dtype not in (np.uint8, np.uint16):
        raise FlawboxError(f"{name}: holds {values.dtype} values; save it with 8 or 16 bits")
    return cv2.cvtColor(values, cv2.COLOR_BGR2RGB, dst=values) if values.ndim == 3 else values


def _has_more_pages(opened: PIL.Image.Image) -> bool:
    """Previews, such as a TIFF's thumbnail or a phone's, are no pages."""
    if opened.format == "MPO":
        entries = getattr(opened, "mpinfo", {}).get(_MP_ENTRIES, [])
        return any("Multi-Frame" in entry["Attribute"]["MPType"] for entry in entries[1:])
    if not getattr(opened, "is_animated", False):
        return False
    if opened.format != "TIFF":
        return True
    for page in range(1, _MOST_PREVIEWS):
        try:
            opened.seek(page)
        except EOFError:
            opened.seek(0)
            return False
        if not opened.getexif().get(_SUBFILE_TAG, 0) & _REDUCED:
            break
    return True


def _palette(image: PIL.Image.Image) -> np.ndarray | None:
    return np.array(image.getpalette(), np.uint8).reshape(-1, 3) if image.mode == "P" else None


def _differs_from_commonest(colours: np.ndarray) -> np.ndarray:
    codes = np.ascontiguousarray(colours).view(np.uint32)[..., 0]
    found, counts = np.unique(codes, return_counts=True)
    return codes != found[counts.argmax()]


def _is_grey(pixels: np.ndarray) -> bool:
    first, second, third = (pixels[..., channel] for channel in range(3))
    return np.array_equal(first, second) and np.array_equal(first, third)
