# Run ./setup.sh once, then `docker compose up --detach`. docs/depot.md is the manual.
# Only encrypted ports use LISTEN. upgrade.sh sets UNENCRYPTED_LISTEN, and removes it when it finishes.
name: airsill

x-upload-password: &upload-password ${INFLUX_UPLOAD_PASSWORD:?run ./setup.sh first, or ./upgrade.sh}

x-service: &service
  restart: unless-stopped
  security_opt: [no-new-privileges:true]
  logging: { driver: local }

x-airsill: &airsill
  <<: *service
  depends_on: [mosquitto]
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]

services:
  proxy:
    <<: *service
    image: nginx:1.30.6
    depends_on: [influxdb, grafana]
    user: nginx
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    ports: ["${LISTEN:-127.0.0.1}:8443:8443", "${LISTEN:-127.0.0.1}:3000:3000"]
    environment:
      INFLUX_UPLOAD_PASSWORD: *upload-password
    command:
      - sh
      - -ec
      - |
        umask 077
        login=$$(printf 'upload:%s' "$$INFLUX_UPLOAD_PASSWORD" | base64 -w 0)
        echo "proxy_set_header Authorization 'Basic $$login';" > /tmp/influx-login.conf
        exec nginx -e stderr -c /proxy/nginx.conf -g 'daemon off;'
    volumes:
      - ./nginx.conf:/proxy/nginx.conf:ro
      - ./private/tls:/proxy/tls:ro
      - ./private/logins:/proxy/logins:ro

  influxdb:
    <<: *service
    image: influxdb:1.12.4
    ports: ["${UNENCRYPTED_LISTEN:-127.0.0.1}:8086:8086"]
    environment:
      INFLUXDB_DB: airsill
      INFLUXDB_REPORTING_DISABLED: "true"
      INFLUXDB_HTTP_AUTH_ENABLED: "true"
      # Uploads wait their turn, or a fleet that comes home with backlogs takes gigabytes.
      INFLUXDB_HTTP_MAX_CONCURRENT_WRITE_LIMIT: "4"
      INFLUXDB_HTTP_MAX_ENQUEUED_WRITE_LIMIT: "1000"
      INFLUXDB_ADMIN_USER: admin
      INFLUXDB_ADMIN_PASSWORD: ${INFLUX_ADMIN_PASSWORD:?run ./setup.sh first}
      INFLUXDB_WRITE_USER: upload
      INFLUXDB_WRITE_USER_PASSWORD: *upload-password
      INFLUXDB_READ_USER: grafana
      INFLUXDB_READ_USER_PASSWORD: ${INFLUX_READ_PASSWORD:?run ./setup.sh first}
    volumes: [influxdb:/var/lib/influxdb]

  grafana:
    <<: *service
    image: grafana/grafana:13.2.3
    depends_on: [influxdb]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run ./setup.sh first}
      GF_SECURITY_SECRET_KEY: ${GRAFANA_SECRET_KEY:?run ./setup.sh first}
      GF_SERVER_ROOT_URL: https://${DEPOT_ADDRESS:?run ./setup.sh first, or ./upgrade.sh}:3000
      GF_SECURITY_COOKIE_SECURE: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fleet.json
      GF_SMTP_ENABLED: ${SMTP_ENABLED:-false}
      GF_SMTP_HOST: ${SMTP_HOST:-}
      GF_SMTP_USER: ${SMTP_USER:-}
      GF_SMTP_PASSWORD: ${SMTP_PASSWORD:-}
      GF_SMTP_FROM_ADDRESS: ${SMTP_FROM:-${ALERT_EMAIL}}
      ALERT_EMAIL: ${ALERT_EMAIL:?run ./setup.sh first}
      INFLUX_READ_PASSWORD: ${INFLUX_READ_PASSWORD:?run ./setup.sh first}
    volumes:
      - grafana:/var/lib/grafana
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro

  # The broker and the agent serve sensors that have no Pi of their own.
  mosquitto:
    <<: *service
    image: eclipse-mosquitto:2.0.22
    user: mosquitto
    ports: ["${LISTEN:-127.0.0.1}:8883:8883", "${UNENCRYPTED_LISTEN:-127.0.0.1}:1883:1883"]
    environment:
      MQTT_PASSWORD: ${MQTT_PASSWORD:?run ./setup.sh first}
      MQTT_AGENT_PASSWORD: &agent-password ${MQTT_AGENT_PASSWORD:?run ./setup.sh or ./upgrade.sh first}
      MQTT_CONTROLLER_PASSWORD: ${MQTT_CONTROLLER_PASSWORD:-}
    command:
      - sh
      - -ec
      - |
        umask 077
        echo "airsill:$$MQTT_PASSWORD" > /mosquitto/data/passwords
        echo "agent:$$MQTT_AGENT_PASSWORD" >> /mosquitto/data/passwords
        if [ -n "$$MQTT_CONTROLLER_PASSWORD" ]; then
          echo "controller:$$MQTT_CONTROLLER_PASSWORD" >> /mosquitto/data/passwords
        fi
        mosquitto_passwd -U /mosquitto/data/passwords
        exec mosquitto -c /mosquitto/config/mosquitto.conf
    volumes:
      - mosquitto:/mosquitto/data
      - ./mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
      - ./mosquitto.acl:/mosquitto/config/mosquitto.acl:ro
      - ../mosquitto/10-airsill-queue.conf:/mosquitto/config/conf.d/queue.conf:ro
      - ./private/tls:/mosquitto/tls:ro

  agent:
    <<: *airsill
    build: { context: ../.., dockerfile: deploy/Dockerfile }
    environment:
      AIRSILL_MQTT_PASSWORD: *agent-password
      AIRSILL_INFLUX_PASSWORD: *upload-password
    volumes:
      - agent:/var/lib/airsill
      - ./airsill.toml:/etc/airsill/airsill.toml:ro

  # Each night it writes the fleet report, and gives Grafana the findings and hot spots.
  fleet:
    <<: *airsill
    depends_on: [influxdb]
    build: { context: ../.., dockerfile: deploy/Dockerfile, args: { EXTRAS: train } }
    init: true
    entrypoint: [sh, /etc/airsill/nightly.sh]
    environment:
      TZ: ${TIMEZONE:-UTC}
      # The drivers' air waits in a temporary file, and /tmp is in memory.
      TMPDIR: /var/lib/airsill
      FLEET_DAYS: ${FLEET_DAYS:-30}
      INFLUX_PASSWORD: ${INFLUX_READ_PASSWORD:?run ./setup.sh first}
      AIRSILL_INFLUX_PASSWORD: *upload-password
    volumes:
      - fleet:/var/lib/airsill
      - ./nightly.sh:/etc/airsill/nightly.sh:ro
      - ./airsill.toml:/etc/airsill/airsill.toml:ro
      - ./private/fleet:/inputs:ro

  buses:
    <<: *airsill
    profiles: [simulated]
    build: { context: ../.., dockerfile: deploy/Dockerfile, args: { EXTRAS: sim } }
    environment:
      AIRSILL_MQTT_USERNAME: airsill
      AIRSILL_MQTT_PASSWORD: ${MQTT_PASSWORD:?run ./setup.sh first}
    command: [simulate, --broker, "mqtt://mosquitto:1883", --buses, "${BUSES:-8}", --crowding, "1.5"]

volumes:
  agent:
  fleet:
  grafana:
  influxdb:
  mosquitto:
