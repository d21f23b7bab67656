#!/bin/sh
# Usage: make-disk.sh FOLDER
# Installs Debian with debootstrap, and leaves its disk, kernel and initrd in FOLDER, with an SSH key
# that lets root and the ordinary user `alice` in. The release is this machine's, so that a package
# built here fits. Nightlog itself is not on the disk: each test run installs it afresh.
set -eu

folder=$1
root=$folder/root
release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
system="linux-image-amd64 systemd-sysv udev dbus-user-session libpam-systemd apparmor"
system="$system openssh-server sudo"
# The guest has no network, so what the package depends on must be there already.
needed="bubblewrap git libsodium23 libmicrohttpd12 libcurl4 libcbor0.* libjansson4 libsqlite3-0"
needed="$needed libfuse3-[0-9]"
tests="python3-pytest python3-venv python3-cbor2 python3-nacl python3-zstandard gcc libc6-dev make"
tests="$tests nodejs openssl curl docker.io"

rm -rf --one-file-system "$root"
mkdir -p "$root"
debootstrap --variant=minbase "$release" "$root"
printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d" # Start no service on this machine.
chmod +x "$root/usr/sbin/policy-rc.d"
mkdir -p "$root/etc/initramfs-tools/conf.d"
echo MODULES=list >"$root/etc/initramfs-tools/conf.d/small"
printf '%s\n' virtio_pci virtio_blk ext4 crc32c_generic >"$root/etc/initramfs-tools/modules"
set -f
# shellcheck disable=SC2086 # One word for each package.
DEBIAN_FRONTEND=noninteractive chroot "$root" apt-get install -y -qq --no-install-recommends \
    -o Dpkg::Options::=--force-unsafe-io -o Dpkg::Options::=--force-confold $system $needed $tests
set +f
chroot "$root" apt-get clean
rm "$root/usr/sbin/policy-rc.d"

echo guest >"$root/etc/hostname"
echo "127.0.0.1 localhost guest" >"$root/etc/hosts"
: >"$root/etc/resolv.conf"
echo "/dev/vda / ext4 defaults 0 0" >"$root/etc/fstab"
printf '[Match]\nName=e*\n[Network]\nAddress=10.0.2.15/24\n' >"$root/etc/systemd/network/ssh.network"
echo "kernel.yama.ptrace_scope = 1" >"$root/etc/sysctl.d/yama.conf" # As on Ubuntu.
chroot "$root" systemctl enable systemd-networkd
chroot "$root" systemctl disable docker containerd apt-daily.timer apt-daily-upgrade.timer
chroot "$root" useradd --create-home --shell /bin/bash alice

rm -f "$folder/key" "$folder/key.pub"
ssh-keygen -q -t ed25519 -N '' -C '' -f "$folder/key"
install -m 644 "$folder/key.pub" "$root/etc/ssh/authorized_keys"
echo "AuthorizedKeysFile /etc/ssh/authorized_keys" >"$root/etc/ssh/sshd_config.d/tests.conf"

cp "$root"/boot/vmlinuz-* "$folder/kernel"
cp "$root"/boot/initrd.img-* "$folder/initrd"
rm -f "$folder/disk"
mke2fs -q -t ext4 -d "$root" "$folder/disk" 8G
rm -rf --one-file-system "$root"
