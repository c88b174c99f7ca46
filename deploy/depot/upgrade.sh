#!/usr/bin/env bash
# Moves a running depot from 0.2.0's shared password to credentials. docs/depot.md is its manual.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

# Run InfluxQL as the admin. The secrets go through a pipe, as anyone can read a command line.
influxql() {
  local published answer
  published=$(docker compose port influxdb 8086) || fail "InfluxDB must be running. Start it."
  answer=$(
    printf 'user = "admin:%s"\ndata-urlencode = "q=%s"\n' "$(setting INFLUX_ADMIN_PASSWORD)" "$1" |
      curl --silent --show-error --max-time 30 --noproxy '*' --config - "http://$published/query"
  ) || fail "InfluxDB did not answer at $published. Run this again when it does."
  [[ $answer == *'"results"'* && $answer != *'"error":'* ]] ||
    fail "InfluxDB answered $answer. Check INFLUX_ADMIN_PASSWORD in .env, and run this again."
  echo "$answer"
}

start() {
  check_address "$1"
  [[ $(setting INFLUX_WRITE_PASSWORD) ]] || fail "$PWD/.env is not that of a 0.2.0 depot."
  if [[ ! $(setting DEPOT_ADDRESS) ]]; then
    cat >>.env <<END

DEPOT_ADDRESS=$1
INFLUX_UPLOAD_PASSWORD=$(secret)
UNENCRYPTED_LISTEN=$(setting LISTEN)
MQTT_AGENT_PASSWORD=$(secret)
MQTT_CONTROLLER_PASSWORD=$(secret)
END
  fi
  [[ $(setting DEPOT_ADDRESS) == "$1" ]] ||
    fail "The upgrade was started for $(setting DEPOT_ADDRESS). See \"Certificates\" in docs/depot.md."
  ./certificate.sh
  influxql "CREATE USER upload WITH PASSWORD '$(setting INFLUX_UPLOAD_PASSWORD)'" >/dev/null
  influxql "GRANT WRITE ON airsill TO upload" >/dev/null
  docker compose up --detach --build
  echo "The old ports and password still work. Install each vehicle's credential, then: $0 finish"
}

finish() {
  local users
  [[ $(setting DEPOT_ADDRESS) ]] || fail "No upgrade was started. First run: $0 start ADDRESS"
  users=$(influxql "SHOW USERS")
  [[ $users == *'["upload",'* ]] || fail "The first step did not end. Run it again: $0 start ADDRESS"
  if [[ $users == *'["vehicle",'* ]]; then influxql "DROP USER vehicle" >/dev/null; fi
  sed -i -E '/^(UNENCRYPTED_LISTEN|INFLUX_WRITE_PASSWORD|GRAFANA_URL)=/d' .env
  rm -f vehicle.env
  docker compose up --detach
  echo "The shared password is gone, and the unencrypted ports are closed to the network."
}

case ${1:-}/$# in
  start/2) start "$2" ;;
  finish/1) finish ;;
  *) fail "Give \"start ADDRESS\", with the address at which vehicles reach the depot, or \"finish\"." ;;
esac
