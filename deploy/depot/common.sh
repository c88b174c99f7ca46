# shellcheck shell=bash
# What the depot's scripts share. They work in this folder, and what they write is private.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"
umask 077

fail() {
  echo "Error: $*" >&2
  exit 2
}

secret() { od -An -N16 -tx1 /dev/urandom | tr -d ' \n'; }

# A value in .env, or nothing.
setting() {
  if [[ -e .env ]]; then sed -n "s/^$1=//p" .env | tr -d "\"'\r" | tail -n 1; fi
}

is_ipv4() {
  local byte='(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])'
  [[ $1 =~ ^($byte\.){3}$byte$ && $1 != 0.* ]]
}

check_address() {
  is_ipv4 "$1" || [[ $1 =~ ^([a-z0-9][a-z0-9-]*\.)*[a-z][a-z0-9-]*$ ]] ||
    fail "\"$1\" is no address that a vehicle can reach." \
      "Give an IPv4 address like 10.8.0.1, or a name in lower case like depot.example.org."
}

# The containers read what they mount as users of their own, whatever umask the clone was made with.
# `private` is never mounted itself, and keeps this computer's other users out of its folders.
prepare_mounts() {
  mkdir -p private/tls private/logins private/fleet
  touch private/logins/vehicles
  chmod 700 private
  chmod -R a+rX airsill.toml mosquitto.conf mosquitto.acl nginx.conf nightly.sh grafana ../mosquitto \
    private/{tls,logins,fleet}
}

[[ $(openssl version 2>&1) == OpenSSL\ [3-9]* ]] || fail "Install OpenSSL 3 or later."
