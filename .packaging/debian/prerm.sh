#!/bin/sh
# Stops the services, the agent before its log. Logs, keys and users stay, even after a purge.
set -e

if [ "$1" = remove ] && [ -z "${DPKG_ROOT:-}" ] && [ -d /run/systemd/system ]; then
    systemctl disable --now nightlog-agent nightlog-logd nightlog-witness || true
fi
