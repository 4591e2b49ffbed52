"""From a stock image to an inspecting box: kits, boot partitions and the set-up on the box."""

from pathlib import Path

FILES = Path(__file__).parent / "files"
# The wheel carries the units in this package; a checkout has them beside it.
_PACKED_UNITS = Path(__file__).parent / "systemd"
UNITS = _PACKED_UNITS if _PACKED_UNITS.is_dir() else Path(__file__).parents[1] / "systemd"
