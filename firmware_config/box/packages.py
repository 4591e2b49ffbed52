"""Installs the kit's system packages, leaving the image's own apt settings alone."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from firmware_config.box.system import System
from firmware_config.kit.images import Group


def install_packages(system: System, debs: Path, groups: Mapping[Group, Sequence[str]]) -> None:
    if not groups:
        return
    print(f"Installing the system packages: {', '.join(groups)}", flush=True)
    # Finishes what a power cut interrupted. What this cannot mend, --fix-broken does.
    system.succeeds("dpkg", "--force-confold", "--configure", "--pending")
    states = system.run("dpkg-query", "--show", "--showformat=${db:Status-Abbrev}${Package}\\n")
    cut_off = [line[3:] for line in states.splitlines() if line[2:3] == "R"]
    with TemporaryDirectory() as scratch:
        sources, lists = Path(scratch, "kit.list"), Path(scratch, "lists")
        (lists / "partial").mkdir(parents=True)
        # Trusted, since install.sh has just checked every file against the kit's checksums.
        sources.write_text("".join(f"deb [trusted=yes] file:{debs / g} ./\n" for g in groups))
        options = {
            "Dir::Etc::SourceList": sources,
            "Dir::Etc::SourceParts": "-",
            "Dir::State::Lists": lists,
            "Dir::Cache::pkgcache": "",
            "Dir::Cache::srcpkgcache": "",
            "APT::Install-Recommends": "false",
            "APT::Sandbox::User": "root",
            "DPkg::Lock::Timeout": 600,
            "DPkg::Options::": "--force-confold",
        }
        apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in options.items())]
        install = [*apt, "install", "--no-remove"]
        system.run(*apt, "update")
        system.run(*install, "--fix-broken", "--reinstall", *cut_off)
        system.run(*install, "--no-upgrade", *(name for names in groups.values() for name in names))
