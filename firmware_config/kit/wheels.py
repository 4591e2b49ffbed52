"""Downloads the wheels for another machine's Python."""

import shutil
import subprocess
import sys
import zipfile
from collections.abc import Iterator, Sequence
from importlib.metadata import PathDistribution
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from edge.errors import FlawboxError
from firmware_config.kit.images import StockImage
from firmware_config.kit.own_wheel import pack_own_wheel


def download_wheels(image: StockImage, additions: Sequence[str], folder: Path) -> list[Path]:
    """Flawbox, the `additions` (requirements or wheel files) and all that they need."""
    own = pack_own_wheel(folder)
    wanted = [f"{own}[pi]" if image.board == "pi" else str(own), *image.constraints, *additions]
    # pip weighs environment markers against this laptop, so it can miss what only the box needs.
    while True:
        with TemporaryDirectory() as scratch:
            _pip_download(image, wanted, folder, Path(scratch))
            wheels = [Path(shutil.copy(wheel, folder)) for wheel in Path(scratch).glob("*.whl")]
        missed = {str(requirement) for requirement in _unmet(wheels, image)}
        if not missed:
            return wheels
        if missed <= set(wanted):
            raise FlawboxError(f"{image.name}: pip found no wheel for {', '.join(sorted(missed))}")
        wanted += sorted(missed)


def _pip_download(image: StockImage, wanted: Sequence[str], known: Path, out: Path) -> None:
    newest = int(image.glibc.partition(".")[2])
    platforms = [f"manylinux_2_{minor}" for minor in range(newest, 16, -1)]
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check"]
    command += ["--only-binary=:all:", f"--python-version={image.python}", "--implementation=cp"]
    command += [
        f"--platform={name}_{image.machine}" for name in [*platforms, "manylinux2014", "linux"]
    ]
    command += [f"--find-links={known}", f"--dest={out}", "--", *wanted]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        errors = [line for line in done.stderr.splitlines() if line.startswith("ERROR")]
        cause = (errors or done.stderr.splitlines() or ["no message"])[0].removeprefix("ERROR: ")
        raise FlawboxError(f"{image.name}: pip could not download the wheels: {cause}")


def _unmet(wheels: Sequence[Path], image: StockImage) -> Iterator[Requirement]:
    versions = dict(parse_wheel_filename(wheel.name)[:2] for wheel in wheels)
    box = {
        "python_version": image.python,
        "python_full_version": f"{image.python}.0",
        "platform_machine": image.machine,
        "platform_system": "Linux",
        "sys_platform": "linux",
        "os_name": "posix",
        "extra": "",
    }
    for wheel in wheels:
        for requirement in _requirements(wheel):
            if requirement.marker and not requirement.marker.evaluate(box):
                continue
            version = versions.get(canonicalize_name(requirement.name))
            if version is None or not requirement.specifier.contains(version, prereleases=True):
                requirement.marker = None
                yield requirement


def _requirements(wheel: Path) -> list[Requirement]:
    with zipfile.ZipFile(wheel) as archive:
        info = next(p for p in zipfile.Path(archive).iterdir() if p.name.endswith(".dist-info"))
        return [Requirement(text) for text in PathDistribution(info).requires or []]
