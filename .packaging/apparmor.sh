#!/bin/sh
# Usage: apparmor.sh (install | remove) PATH
# Lets the program at PATH, or those under PATH/, make user namespaces, which Ubuntu 24.04 and later
# refuse to programs without an AppArmor profile. The profile goes in APPARMOR_DIR, /etc/apparmor.d.
set -eu

fail() {
    echo "$1" >&2
    exit 1
}

case $#:${1:-} in
2:install | 2:remove) ;;
*) fail "Usage: $0 (install | remove) PATH" ;;
esac

folder=${APPARMOR_DIR:-/etc/apparmor.d}
# Older versions have no such restriction, and would fail at each boot on the rule that lifts it.
[ -e "$folder/abi/4.0" ] || exit 0

# AppArmor sees a program by its real path, and reads the path in a profile as a pattern.
path=$(realpath -m -- "$2")
case $path in
/) fail "A profile for / would cover every program" ;;
*[]\[*?{}^\"\\]* | *[[:cntrl:]]*) fail "An AppArmor profile cannot name $path: use a plainer path" ;;
esac
name=nightlog$(printf %s "$path" | LC_ALL=C tr -c 'A-Za-z0-9_-' .)
profile=$folder/$name
case $2 in */) path="$path/**" ;; esac

# Where AppArmor is turned off, the file waits for a boot that turns it on.
is_live() {
    [ "$folder" = /etc/apparmor.d ] && aa-enabled --quiet 2>/dev/null
}
PATH=$PATH:/usr/sbin:/sbin

[ "$1" = install ] || [ -e "$profile" ] || exit 0
[ -w "$folder" ] || fail "AppArmor profiles need root. Run: sudo '$0' $1 '$2'"

if [ "$1" = remove ]; then
    ! is_live || apparmor_parser --remove "$profile" || true # It may never have been loaded.
    rm "$profile"
    exit 0
fi

umask 022
cat >"$profile" <<EOF
# Lets Nightlog's sandbox make user namespaces. It confines nothing.
# Bubblewrap inherits it, unless it has a profile of its own.
# This file is rewritten at each installation: put your own rules in local/$name.
abi <abi/4.0>,
include <tunables/global>

profile $name "$path" flags=(unconfined) {
  userns,

  include if exists <local/$name>
}
EOF
! is_live || apparmor_parser --replace "$profile"
echo "Installed the AppArmor profile $profile"
