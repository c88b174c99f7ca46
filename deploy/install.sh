#!/usr/bin/env bash
# Installs or upgrades Airsill from this clone. docs/install.md is its manual.
set -euo pipefail
umask 022
clone=$(dirname "$(readlink -f "$0")")/..
root='' config='' environment='' credential='' network=''
previous='' state='' copied=''

usage() {
  cat <<'END'
Usage: sudo deploy/install.sh [OPTIONS]

Install or upgrade Airsill on 64-bit Raspberry Pi OS or Debian. Data and settings are kept.

  --config FILE      Replace /etc/airsill/airsill.toml, as with deploy/vehicle/fleet.toml.
  --env FILE         Replace /etc/airsill/airsill.env, which holds the name and the secrets.
  --credential FILE  Upload to the depot that issued FILE. It goes with fleet.toml.
  --network-sensors  Let sensors on the network reach the broker, with its password.
  --root DIR         Write the files under DIR. No package, user or service is touched.
END
}

fail() {
  echo "Error: $*" >&2
  exit 2
}

# A command that changes the running system. With --root, a test may name a stand-in to give it to.
system() {
  if [[ -z $root ]]; then
    "$@"
  elif [[ ${AIRSILL_SYSTEM:-} ]]; then
    "$AIRSILL_SYSTEM" "$@"
  else
    echo "Left out with --root: $*"
  fi
}

read_options() {
  while (($#)); do
    case $1 in
      --config | --env | --credential)
        [[ -f ${2:-} ]] || fail "$1 needs a file, and \"${2:-}\" is not one."
        case $1 in
          --config) config=$2 ;;
          --env) environment=$2 ;;
          --credential) credential=$2 ;;
        esac
        shift
        ;;
      --root)
        [[ ${2:-} ]] || fail "--root needs a folder."
        root=$(realpath -m -- "$2")
        shift
        ;;
      --network-sensors) network=yes ;;
      -h | --help) usage && exit ;;
      *) fail "\"$1\" is not an option. See --help." ;;
    esac
    shift
  done
}

check_credential() {
  local settings=${config:-$etc/airsill.toml}
  if ! grep -q ^AIRSILL_INFLUX_USERNAME= "$credential" || ! grep -q 'END CERTIFICATE' "$credential"; then
    fail "$credential is no credential. At the depot, run: ./vehicles.sh issue NAME"
  fi
  if ! grep -qs AIRSILL_INFLUX_USERNAME "$settings" || ! grep -qs AIRSILL_INFLUX_CA "$settings"; then
    fail "The settings in $settings would not use the credential." \
      "Add --config deploy/vehicle/fleet.toml, or copy its [influx] table into them."
  fi
}

check_computer() {
  # Not uname: the 32-bit Raspberry Pi OS runs on a 64-bit kernel.
  [[ $(getconf LONG_BIT) == 64 ]] ||
    fail "This is a 32-bit system, and onnxruntime has no build for it." \
      "Write \"Raspberry Pi OS Lite (64-bit)\" to the card, on a Pi 3, Zero 2 W or newer."
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    fail "Airsill needs Python 3.11 or newer. Use Raspberry Pi OS or Debian 12 (bookworm) or later."
  [[ $root || $EUID == 0 ]] || fail "Installing needs root. Run it again with sudo."
}

install_packages() {
  local packages=(python3-venv mosquitto mosquitto-clients git openssh-client)
  if [[ $(dpkg-query -Wf '${db:Status-Status}\n' "${packages[@]}" 2>&1 | sort -u) != installed ]]; then
    system apt-get update -qq
    system env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${packages[@]}"
  fi
}

# A release is named after what it is built from, and is built beside the one that is running.
build_release() {
  local digest
  digest=$(
    cd "$clone"
    { python3 -V && find pyproject.toml constraints.txt edge trainer simulators -type f \
      -not -name '*.pyc' -exec sha256sum {} + | LC_ALL=C sort; } | sha256sum
  )
  release=$opt/releases/${digest:0:12}
  [[ -e $release/complete ]] && return
  echo "Building $release. On a Pi this takes a few minutes."
  python3 -m venv --clear "$release"
  "$release/bin/pip" install --quiet --disable-pip-version-check --only-binary :all: \
    --constraint "$clone/constraints.txt" "${clone}[notify]" ||
    fail "pip could not build the release. Check the connection. What was installed is unchanged."
  sync --file-system "$release"
  touch "$release/complete"
}

make_login() {
  [[ -s $etc/mqtt.env ]] && return
  install -m 600 /dev/null "$etc/mqtt.env"
  printf 'AIRSILL_MQTT_USERNAME=airsill\nAIRSILL_MQTT_PASSWORD=%s\n' \
    "$(python3 -c 'import secrets; print(secrets.token_hex(12))')" >"$etc/mqtt.env"
}

# Put the credential into the environment file $1, in the place of any former one.
add_credential() {
  local authority file
  authority=$(sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' "$credential")
  # Named after its content, so that the running agent's stays as it is if the settings are refused.
  file=depot-$(sha256sum <<<"$authority" | cut -c -12).pem
  echo "$authority" >"$etc/$file.new"
  replace "$etc/$file"
  sed -i -E '/^AIRSILL_INFLUX_(URL|USERNAME|PASSWORD|CA)=/d' "$1"
  sed -i -e "\$a\\" "$1" # Ends the last line, if it is open.
  grep -E '^AIRSILL_INFLUX_(URL|USERNAME|PASSWORD)=' "$credential" >>"$1"
  echo "AIRSILL_INFLUX_CA=$file" >>"$1"
}

# The new release must accept the new settings before either replaces anything.
install_settings() {
  local toml=$etc/airsill.toml env=$etc/airsill.env understood
  [[ $environment || -e $env ]] || environment=$clone/deploy/vehicle/airsill.env
  rm -f "$toml.new" "$env.new"
  if [[ $config ]]; then
    install -m 644 -- "$config" "$toml.new"
  elif [[ -e $toml ]]; then
    cp -p "$toml" "$toml.new"
  else
    "$release/bin/airsill" init "$toml.new" >/dev/null
    sed -i -e '/^\[mqtt\]/,/^$/ s/^# \(username\|password_env\) =/\1 =/' \
      -e "s/^# device = .*/device = \"\${AIRSILL_DEVICE}\"/" \
      -e '/^# \[web\]/,/^$/ s/^# //' "$toml.new"
  fi
  install -m 600 -- "${environment:-$env}" "$env.new"
  if [[ $credential ]]; then add_credential "$env.new"; fi
  if ! understood=$(AIRSILL_ROOT=$root AIRSILL_RELEASE=$release AIRSILL_ENV_FILE=$env.new \
    bash "$clone/deploy/vehicle/airsill" check "$toml.new"); then
    rm "$toml.new" "$env.new"
    fail "The settings in ${config:-$toml} were refused. What was installed is unchanged."
  fi
  state=$(sed -n 's/^  state in //p' <<<"$understood")
  grep -q '^[^#]*AIRSILL_MQTT_PASSWORD' "$toml.new" ||
    echo "Warning: this computer's broker needs a login. See [mqtt] in deploy/vehicle/fleet.toml." >&2
  replace "$toml"
  replace "$env"
}

# Put FILE.new in the place of FILE, and keep one that differs as FILE.old.
replace() {
  if [[ -e $1 ]] && ! cmp -s "$1" "$1.new"; then cp -p "$1" "$1.old"; fi
  sync "$1.new"
  mv "$1.new" "$1"
}

install_files() {
  local vehicle=$clone/deploy/vehicle units=$root/etc/systemd/system
  install -Dm 755 -t "$root/usr/local/bin" "$vehicle/airsill"
  install -Dm 644 -t "$units" "$vehicle"/*.service "$vehicle"/*.timer
  install -Dm 644 -t "$units/airsill-.service.d" "$vehicle/airsill-.service.d/common.conf"
  install -Dm 644 "$vehicle/sysusers.conf" "$root/etc/sysusers.d/airsill.conf"
  # The default state_dir is "state", beside the settings.
  [[ -e $etc/state ]] || ln -sfn ../../var/lib/airsill "$etc/state"
}

configure_broker() {
  local passwords=$broker/airsill.passwd
  install -Dm 644 -t "$broker/conf.d" "$clone"/deploy/mosquitto/[12]0-*.conf
  if [[ $network ]]; then install -m 644 -t "$broker/conf.d" "$clone"/deploy/mosquitto/30-*.conf; fi
  # Logins that were added by hand stay.
  install -m 600 /dev/null "$passwords.new"
  sed -n 's/^AIRSILL_MQTT_PASSWORD=/airsill:/p' "$etc/mqtt.env" >"$passwords.new"
  mosquitto_passwd -U "$passwords.new"
  if [[ -e $passwords ]]; then sed '/^airsill:/d' "$passwords" >>"$passwords.new"; fi
  system chown mosquitto: "$passwords.new"
  sync "$passwords.new"
  mv "$passwords.new" "$passwords"
}

# Debian 13's Mosquitto waits for the network, which a bus may lack, and readings would wait with it.
# A drop-in cannot take a dependency away. This copy outranks the package's unit, but none in /etc.
install_broker_unit() {
  local packaged=$root/lib/systemd/system/mosquitto.service
  [[ -e $packaged ]] || return 0
  {
    echo "# Airsill's installer makes this from the package's unit, to start without a network."
    sed 's/network-online\.target/network.target/g' "$packaged"
  } | install -Dm 644 /dev/stdin "$root/usr/local/lib/systemd/system/mosquitto.service"
}

# What an installation replaces, apart from the release and the store. Paths start at the root.
replaced_files() {
  local pattern
  for pattern in 'etc/airsill/airsill.toml' 'etc/airsill/airsill.env' 'usr/local/bin/airsill' \
    'etc/systemd/system/airsill-'{agent.service,bridge@.service,rollout.service,rollout.timer} \
    'etc/systemd/system/airsill-.service.d/common.conf' 'etc/mosquitto/conf.d/[123]0-airsill-*.conf'; do
    (cd "$root/" && compgen -G "$pattern") || true
  done
}

remember_installation() {
  previous=$(readlink -e "$opt/current") || return 0
  install -m 600 /dev/null "$opt/previous.tar"
  replaced_files | tar --create --file "$opt/previous.tar" --directory "$root/" --files-from -
}

# In one step.
point_at() {
  ln -sfn "releases/${1##*/}" "$opt/next"
  mv -T "$opt/next" "$opt/current"
  sync --file-system "$opt"
}

# A release cannot open a store that a later one has brought to a newer format.
is_store_older() {
  "$release/bin/python" -P - "$state" 2>/dev/null <<'END'
import sys
from pathlib import Path
from airsill.storage import schema

with schema.reading(Path(sys.argv[1])) as db:
    sys.exit(schema.pragma(db, "user_version") >= schema.FORMAT)
END
}

copy_store() {
  [[ $previous && -e $state/airsill.db ]] && is_store_older || return 0
  echo "Copying the store, which the new release will convert."
  system systemctl stop airsill-agent
  rm -rf "$state/before-upgrade"
  mkdir "$state/before-upgrade"
  if ! cp -p "$state"/airsill.db* "$state/before-upgrade"; then
    rm -rf "$state/before-upgrade"
    return 1
  fi
  sync --file-system "$state"
  copied=yes
}

restore_store() {
  [[ $copied ]] || return 0
  rm -rf "$state/failed-upgrade"
  mkdir "$state/failed-upgrade"
  mv "$state"/airsill.db* "$state/failed-upgrade"
  mv "$state/before-upgrade"/* "$state"
  rmdir "$state/before-upgrade"
  echo "The store is as it was. What the new release made of it is in $state/failed-upgrade." >&2
}

# Ends the installer with the message $*.
go_back() {
  [[ $previous ]] || fail "$@"
  system systemctl stop airsill-agent
  system systemctl disable --quiet airsill-rollout.timer || true
  restore_store
  replaced_files | (cd "$root/" && xargs rm -f)
  tar --extract --preserve-permissions --file "$opt/previous.tar" --directory "$root/"
  point_at "$previous"
  system systemctl daemon-reload
  if [[ -e $root/etc/systemd/system/airsill-rollout.timer ]]; then start_timer; fi
  system systemctl restart mosquitto airsill-agent ||
    fail "$* What was installed before is back, but does not start either."
  fail "$* What was installed before is running again."
}

start_timer() {
  system systemctl enable --quiet airsill-rollout.timer
  system systemctl restart airsill-rollout.timer
}

# An agent that has reported ready may still fail on its first readings.
start_agent() {
  local run
  system systemctl restart airsill-agent || return
  run=$(system systemctl show --value --property InvocationID airsill-agent)
  echo "Watching the agent for 20 s."
  system sleep 20
  system systemctl is-active --quiet airsill-agent &&
    [[ $run == "$(system systemctl show --value --property InvocationID airsill-agent)" ]]
}

start_release() {
  system systemd-sysusers airsill.conf
  system systemctl daemon-reload
  system systemctl enable --quiet mosquitto airsill-agent
  # A revision on trial must not be blamed for the restarts.
  system systemctl stop airsill-rollout.timer airsill-rollout.service
  copy_store || go_back "There is no room for a copy of the store in $state. Free some."
  point_at "$release"
  system systemctl restart mosquitto ||
    go_back "Mosquitto did not start. Look in $broker/conf.d for another listener or password_file."
  start_agent || go_back "The agent did not start. See \`sudo journalctl -u airsill-agent\`."
  system systemctl try-restart 'airsill-bridge@*'
  start_timer
}

# After an upgrade, keep only the release before this one.
clear_up() {
  local folder
  if [[ $copied ]]; then rm -rf "$state/before-upgrade"; fi
  [[ $previous -ef $release ]] && return
  for folder in "$opt"/releases/*; do
    [[ $folder -ef $release || $folder -ef $previous ]] || rm -rf "$folder"
  done
}

read_options "$@"
check_computer
opt=$root/opt/airsill etc=$root/etc/airsill broker=$root/etc/mosquitto
if [[ $credential ]]; then check_credential; fi
mkdir -p "$opt/releases" "$etc" "$root/var/lib/airsill"
exec 9>"$opt/lock"
flock --nonblock 9 || fail "Another installation is running. Wait for it to end."
install_packages
build_release
make_login
trap 'rm -f "$opt/previous.tar"' EXIT
remember_installation
install_settings
install_files
configure_broker
install_broker_unit
start_release
clear_up
echo "Airsill is installed. Next: sudo airsill status $etc/airsill.toml"
