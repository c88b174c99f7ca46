#!/usr/bin/env bash
# Makes the depot's passwords and certificates, once. docs/depot.md is its manual.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"
email=${1:-} address=${2:-127.0.0.1}

[[ $email =~ ^[A-Za-z0-9._+-]+@[A-Za-z0-9.-]+$ && $# -le 2 ]] ||
  fail "Give the e-mail address for alerts, and this computer's IPv4 address or name if vehicles" \
    "are to reach it. Like: ./setup.sh alerts@example.org 10.8.0.1"
check_address "$address"
[[ ! -e .env ]] ||
  fail "$PWD/.env exists, and the databases may hold its passwords. Edit it instead." \
    "For a depot of 0.2.0, run ./upgrade.sh."

if is_ipv4 "$address"; then
  listen=$address
elif [[ $address == localhost ]]; then
  listen=127.0.0.1
else
  listen=0.0.0.0
fi

cat >.env <<END
# Where vehicles find the depot, and the address of this computer on which it listens.
DEPOT_ADDRESS=$address
LISTEN=$listen

GRAFANA_PASSWORD=$(secret)
GRAFANA_SECRET_KEY=$(secret)
INFLUX_ADMIN_PASSWORD=$(secret)
INFLUX_READ_PASSWORD=$(secret)
INFLUX_UPLOAD_PASSWORD=$(secret)
MQTT_PASSWORD=$(secret)
MQTT_AGENT_PASSWORD=$(secret)
MQTT_CONTROLLER_PASSWORD=$(secret)

# The nightly fleet report covers so many whole days, in this zone, such as Europe/Helsinki.
FLEET_DAYS=30
TIMEZONE=UTC

# Grafana sends no e-mail until it has a mail server, given as host:port.
ALERT_EMAIL=$email
SMTP_ENABLED=false
SMTP_HOST=
SMTP_USER=
SMTP_PASSWORD=
SMTP_FROM=
END
./certificate.sh
echo "Wrote .env, to listen on $listen. Next: docker compose up --detach"
echo "Have your browser trust ca.pem."
echo "Then log in at https://$address:3000 as admin, with GRAFANA_PASSWORD from .env."
