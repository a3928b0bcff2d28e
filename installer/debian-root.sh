# shellcheck shell=bash
# Manages a Debian chroot for the installer checks. The calling script sets $root and $suite, and runs as
# root. The base system and its apt downloads are cached in build/roots.
: "${root:?}" "${suite:?}"
base_root=$PWD/build/roots/$suite
chroot_command=(env -i PATH=/usr/sbin:/usr/bin LANG=C.UTF-8 DEBIAN_FRONTEND=noninteractive /usr/sbin/chroot "$root")

create_root() {
  if [ ! -d "$base_root" ]; then
    rm -rf --one-file-system "$base_root-unfinished"
    mkdir -p "$base_root-unfinished"
    debootstrap --variant=minbase "$suite" "$base_root-unfinished"
    mv "$base_root-unfinished" "$base_root"
  fi
  rm -rf --one-file-system "$root"
  cp -a "$base_root" "$root"
  printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d" # packages start no services
  chmod +x "$root/usr/sbin/policy-rc.d"
}

# Runs a function of the calling script in new mount and PID namespaces, with $root mounted. The mounts and
# all child processes end when it returns.
run_with_mounts() {
  unshare --mount --pid --fork --kill-child --mount-proc \
    bash -euo pipefail -c "$(declare -p root suite base_root chroot_command && declare -f); mount_root; \"\$@\"" - "$@"
}

mount_root() {
  mount --bind "$root" "$root"
  mount -t proc proc "$root/proc"
  mount --rbind /dev "$root/dev"
  mkdir -p "$base_root-downloads"
  mount --bind "$base_root-downloads" "$root/var/cache/apt/archives"
  cp -L /etc/resolv.conf /etc/hosts "$root/etc/"
}

run_in_root() { "${chroot_command[@]}" "$@"; }

# Runs a command in the chroot in a new network namespace, isolated from the internet and from the host's
# displays and ports.
run_offline() { unshare --net sh -ec 'ip link set lo up; exec "$@"' - "${chroot_command[@]}" "$@"; }

apt_get() {
  run_in_root apt-get -qq -y --no-install-recommends -o Dpkg::Options::=--force-unsafe-io "$@" >"$root/apt.log" 2>&1 ||
    { cat "$root/apt.log" && return 1; }
}
