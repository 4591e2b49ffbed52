"""Takes what Raspberry Pi Imager left readable off the boot partition, once it has been applied."""

import yaml

from firmware_config.box.system import System

_SECRET_KEYS = {"chpasswd", "hashed_passwd", "passwd", "password", "plain_text_passwd", "wifis"}
# With these, cloud-init would put Imager's hostname back at every boot.
_NAME_KEYS = {"hostname", "manage_etc_hosts"}


def scrub_cloud_init(system: System) -> None:
    for name in ("/boot/firmware/user-data", "/boot/firmware/network-config"):
        try:
            settings = yaml.safe_load(system.read(name))
        except (yaml.YAMLError, UnicodeDecodeError):
            continue  # cloud-init could not read it either
        if (kept := _without_secrets(settings)) != settings:
            system.run("shred", "--iterations=1", "--exact", system.path(name))
            header = "#cloud-config\n" if name.endswith("user-data") else ""
            system.write(name, header + yaml.safe_dump(kept, sort_keys=False, width=999))


def _without_secrets(value: object) -> object:
    if isinstance(value, dict):
        dropped = _SECRET_KEYS | _NAME_KEYS | {"ssh_keys"}
        return {key: _without_secrets(item) for key, item in value.items() if key not in dropped}
    return [_without_secrets(item) for item in value] if isinstance(value, list) else value
