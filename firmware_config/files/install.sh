#!/bin/sh
# Installs or upgrades Flawbox from this folder, without the network.
#
#   sudo sh install.sh [BOX]
#
# BOX names one of the folders under boxes/, if there are several. With none there, the box keeps
# its settings. A Pi's first boot calls this with --arm, and flawbox-firstboot with --resume.
set -eu
umask 022

PLATFORM="@PLATFORM@"
CARD=/boot/firmware/flawbox
SETUP=/var/lib/flawbox-setup
PENDING=$SETUP/pending
here=$(cd "$(dirname "$0")" && pwd)

fail() {
    echo "flawbox: $*" >&2
    exit 2
}

# From here on, every boot carries on with whatever is left to do.
arm() {
    install -d -m 700 $SETUP
    cp "$here/install.sh" $SETUP/install.part
    cp "$here/flawbox-firstboot.service" $SETUP/unit.part
    sync
    mv $SETUP/install.part $SETUP/install.sh
    mv $SETUP/unit.part /etc/systemd/system/flawbox-firstboot.service
    systemctl --quiet enable flawbox-firstboot.service
}

check() {
    found="$(dpkg --print-architecture) $(python3 -V | cut -d. -f1,2)"
    [ "$found" = "$PLATFORM" ] || fail "$1: made for $PLATFORM, but this system is $found"
    (cd "$1" && sha256sum --quiet --check SHA256SUMS) || fail "$1: damaged; write it again"
    # The copy, and what it unpacks to.
    needed=$(($(du -sm "$1" | cut -f1) * 5))
    free=$(df -Pm /var/lib | awk 'NR == 2 { print $4 }')
    [ "$free" -ge "$needed" ] || fail "the set-up needs $needed MB, and $free MB are free"
}

# Copies the kit in $1, with the box named $2, to where only root can read it.
stage() {
    source=$1 box=$2
    if [ -z "$box" ] && [ -d "$source/boxes" ]; then
        set -- "$source"/boxes/*/
        [ $# -eq 1 ] || fail "name one of these boxes: $(cd "$source/boxes" && echo *)"
        box=$(basename "$1")
    fi
    [ -z "$box" ] || [ -d "$source/boxes/$box" ] || fail "$source/boxes: holds no box named $box"
    echo "Copying the kit"
    rm -rf $SETUP/incoming
    mkdir $SETUP/incoming
    (cd "$source" && cut -c67- SHA256SUMS | xargs cp --parents -t $SETUP/incoming SHA256SUMS)
    [ -z "$box" ] || cp -R "$source/boxes/$box" $SETUP/incoming/box
    sync
    discard
    mv $SETUP/incoming $PENDING
    sync
}

discard() {
    rm -rf $SETUP/spent
    [ ! -d $PENDING ] || mv $PENDING $SETUP/spent
    rm -rf $SETUP/spent
}

# Any laptop can read the boot partition, so the secrets must not stay there.
take_from_card() {
    if [ -f $CARD/install.sh ]; then
        check $CARD
        stage $CARD ""
        rm $CARD/install.sh
        sync
    fi
    [ ! -d $CARD/boxes ] || find $CARD/boxes -type f -exec shred -n 1 -u {} +
    rm -rf $CARD
    sync
}

# Each release has its own environment, so the running one is untouched until this one is proven.
unpack_release() {
    [ ! -f "$release/complete" ] || return 0
    echo "Installing the Python packages"
    rm -rf "$release"
    python3 -m venv --system-site-packages --without-pip "$release" || return
    set -- "$PENDING"/wheels/pip-*.whl
    "$release/bin/python" "$1/pip" --isolated --quiet --no-cache-dir --disable-pip-version-check \
        install --no-index --no-deps --ignore-installed "$PENDING"/wheels/*.whl || return
    sync
    touch "$release/complete"
}

install_pending() {
    [ -d $PENDING ] || return 0
    cd /
    release=/opt/flawbox/releases/$(grep ' wheels/' $PENDING/SHA256SUMS | sha256sum | cut -c1-12)
    status=0
    unpack_release && "$release/bin/flawbox" provision finish || status=$?
    # A failed upgrade is dropped. An interrupted one, or a failed first set-up, is tried again.
    if [ $status -ne 0 ] && [ $status -lt 128 ] && [ -e /opt/flawbox/current ] &&
        [ ! -d $SETUP/rollback ]; then
        discard
    fi
    return $status
}

[ "$(id -u)" -eq 0 ] || fail "run this with sudo"
exec 9>/run/flawbox-setup.lock
flock -n 9 || fail "another set-up is running; follow it with: journalctl -fu flawbox-firstboot"
case "${1:-}" in
--arm)
    arm
    ;;
--resume)
    take_from_card
    install_pending
    ;;
*)
    check "$here"
    arm
    stage "$here" "${1:-}"
    install_pending
    ;;
esac
