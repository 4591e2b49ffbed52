"""Debian's package lists and version order, for a laptop that may have no apt or dpkg."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

_RELATION = re.compile(r"([^\s:(]+)(?::\w+)?\s*(?:\(\s*([<>=]+)\s*([^\s)]+)\s*\))?")
_ORDERS = {"<<": {-1}, "<=": {-1, 0}, "=": {0}, ">=": {0, 1}, ">>": {1}}


@dataclass(frozen=True)
class Relation:
    name: str
    operator: str | None = None
    version: str | None = None

    def allows(self, version: str | None) -> bool:
        if self.operator is None or self.version is None:
            return True
        return version is not None and (
            compare_versions(version, self.version) in _ORDERS[self.operator]
        )


@dataclass(frozen=True)
class Package:
    stanza: str
    archive_url: str

    def field(self, name: str) -> str:
        match = re.search(rf"^{name}:(.*(?:\n .*)*)", self.stanza, re.MULTILINE)
        return match[1].strip() if match else ""

    @cached_property
    def name(self) -> str:
        return self.field("Package")

    @cached_property
    def version(self) -> str:
        return self.field("Version")

    @property
    def source(self) -> str:
        return (self.field("Source") or self.name).split()[0]

    def relations(self, *fields: str) -> Iterator[list[Relation]]:
        """Each entry of those fields, as its alternatives."""
        for field in fields:
            for entry in filter(None, self.field(field).split(",")):
                yield [Relation(*match.groups()) for match in _RELATION.finditer(entry)]


def parse_index(text: str, archive_url: str) -> list[Package]:
    return [Package(stanza.strip(), archive_url) for stanza in text.split("\n\n") if stanza.strip()]


def parse_installed(listing: str) -> dict[str, str]:
    """Versions by package name, from the output of `dpkg -l`."""
    return dict(re.findall(r"^[ih]i +([^\s:]+)\S* +(\S+)", listing, re.MULTILINE))


def compare_versions(first: str, second: str) -> int:
    """-1, 0 or 1, in the order of deb-version(7)."""
    for one, other in zip(_parts(first), _parts(second), strict=True):
        for a, b in zip_longest(_runs(one), _runs(other), fillvalue=([0], 0)):
            if a != b:
                return -1 if a < b else 1
    return 0


def _parts(version: str) -> tuple[str, str, str]:
    epoch, rest = version.split(":", 1) if ":" in version else ("0", version)
    upstream, revision = rest.rsplit("-", 1) if "-" in rest else (rest, "0")
    return epoch, upstream, revision


def _runs(part: str) -> list[tuple[list[int], int]]:
    # A tilde sorts before the end of the text (0), then come letters, then other signs.
    return [
        (
            [-1 if c == "~" else ord(c) + 256 * (not c.isalpha()) for c in text] + [0],
            int(digits or 0),
        )
        for text, digits in re.findall(r"(\D*)(\d*)", part)
    ]
