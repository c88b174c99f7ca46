#!/bin/sh
# The fleet job in its container: at the start, and then each night. docs/fleet.md is its manual.
set -eu

run() {
  set -- --out /var/lib/airsill/fleet --timezone "$TZ" --upload /etc/airsill/airsill.toml
  [ ! -e /inputs/roster.csv ] || set -- "$@" --roster /inputs/roster.csv
  [ ! -e /inputs/changes.csv ] || set -- "$@" --changes /inputs/changes.csv
  [ ! -e /inputs/gtfs.zip ] || set -- "$@" --gtfs /inputs/gtfs.zip
  airsill fleet "http://grafana@influxdb:8086/airsill" --days "$FLEET_DAYS" "$@"
}

if [ "${1:-}" = once ]; then
  run
  exit
fi

while true; do
  # InfluxDB may not be up yet, or hold no whole day.
  until run; do
    echo "The fleet job failed, and is tried again in an hour." >&2
    sleep 3600
  done
  next=$(date -d "today 03:30" +%s)
  [ "$next" -gt "$(date +%s)" ] || next=$(date -d "tomorrow 03:30" +%s)
  sleep $((next - $(date +%s)))
done
