#!/usr/bin/env bash
# A resuming client, in curl: prints each event once, and moves to the next router when one fails.
#
# Usage: subscriber.sh SUBSCRIPTION CURSOR ROUTER_URL...
# SUBSCRIPTION takes $after and selects `cursor`.
set -u
subscription=$1 last=$2
shift 2
# Cursors are ordered bytewise.
LC_ALL=C
pattern='^(.*),"cursor":"([^"]+)"(.*)$'

while :; do
  for router in "$@"; do
    while IFS= read -r line; do
      [[ $line == 'data: {'* ]] || continue
      event=${line#data: }
      if [[ $event =~ $pattern ]]; then
        [[ ${BASH_REMATCH[2]} > $last ]] || continue
        last=${BASH_REMATCH[2]}
        event=${BASH_REMATCH[1]}${BASH_REMATCH[3]}
      fi
      echo "$event"
    done < <(curl --silent --no-buffer --noproxy '*' "$router" \
      --header 'content-type: application/json' --header 'accept: text/event-stream' \
      --data "{\"query\":\"$subscription\",\"variables\":{\"after\":\"$last\"}}")
    sleep 0.5
  done
done
