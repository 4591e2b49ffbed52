#!/bin/sh
# Runs once, from systemd.run= in cmdline.txt. The Pi then restarts and installs Flawbox.
sed -i 's| systemd.run.*||' "$(dirname "$0")/cmdline.txt"
sync
rm -f "$0"
exit 0
