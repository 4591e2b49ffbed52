"""A copy of all that an upgrade replaces. History and models are not among it."""

import shutil
from pathlib import PurePosixPath

from firmware_config.box.services import BROKER_FILES, DROP_IN, UNIT_FOLDER
from firmware_config.box.system import SETUP, System
from firmware_config.machine import CONFIG_FOLDER

CURRENT = "/opt/flawbox/current"
_SAVED = PurePosixPath(SETUP, "rollback")  # as in install.sh
_REPLACED = [
    CURRENT,
    str(CONFIG_FOLDER),
    DROP_IN,
    *(f"{UNIT_FOLDER}/flawbox{name}.service" for name in ("", "-kiosk", "-identity")),
    *BROKER_FILES.values(),
]


def is_saved(system: System) -> bool:
    return system.path(_SAVED).is_dir()


def save(system: System) -> None:
    saved = system.path(_SAVED)
    draft = saved.with_suffix(".part")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    for name in _REPLACED:
        if system.path(name).exists():
            system.run("cp", "--archive", system.path(name), draft / _flat(name))
    system.run("sync")
    draft.rename(saved)


def restore(system: System) -> None:
    for name in _REPLACED:
        copy = system.path(_SAVED, _flat(name))
        system.run("rm", "-rf", system.path(name))
        if copy.exists():
            system.run("cp", "--archive", copy, system.path(name))
    system.run("sync")
    forget(system)


def forget(system: System) -> None:
    system.remove_folder(_SAVED)


def _flat(path: str) -> str:
    return path.replace("/", "%")
