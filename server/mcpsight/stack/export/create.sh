#!/bin/sh
# Creates the rules, their contact points and their template through Grafana's HTTP API, so that they can be edited
# in Grafana. What exists already is refused, and stays as it is.
set -eu
: "${GRAFANA_URL:?Set it to the address of your Grafana.}"
: "${GRAFANA_TOKEN:?Set it to the token of a service account that may write folders and alerting.}"
: "${MCPSIGHT_SLACK_WEBHOOK_PATH:?Set it to what follows https://hooks.slack.com/services/}"
cd "$(dirname "$0")"
status=0

# The secrets reach awk and curl by no argument, which other users could read.
send() {
    printf '%s: ' "$3"
    awk '{ gsub(/[$]MCPSIGHT_SLACK_WEBHOOK_PATH/, ENVIRON["MCPSIGHT_SLACK_WEBHOOK_PATH"]); print }' "$3" |
        curl --silent --show-error --fail --output /dev/null --write-out '%{http_code}\n' --request "$1" \
            --header @/dev/fd/3 --data-binary @- "${GRAFANA_URL%/}/api/$2" 3<<HEADERS || status=1
Authorization: Bearer $GRAFANA_TOKEN
Content-Type: application/json
X-Disable-Provenance: true
HEADERS
}

send POST folders folder.json
send PUT v1/provisioning/templates/mcpsight template.json
for file in contact-*.json; do send POST v1/provisioning/contact-points "$file"; done
for file in rule-*.json; do send POST v1/provisioning/alert-rules "$file"; done
exit $status
