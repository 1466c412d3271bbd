# shellcheck shell=bash
# The servers of the demo. They leave their addresses in variables.

# start_brokers [Kafka | RabbitMQ]
start_brokers() {
  local port
  port=$(free_port)
  REDIS=redis://127.0.0.1:$port
  BROKER=redis+stream://127.0.0.1:$port
  # The tasks subgraph and its Python worker use Redis streams whatever the broker is.
  REDIS_SOURCE=redis=$BROKER
  launch redis redis-server --bind 127.0.0.1 --port "$port" --save '' --dir "$RUN"
  await redis is_listening "$port"
  if [ "$1" = Kafka ]; then
    port=$(free_port)
    BROKER=kafka://127.0.0.1:$port
    launch kafka "$ROOT/dev" kafka --dir "$RUN/kafka" \
      --port "$port" --controller-port "$(free_port)"
    await kafka grep -q 'Kafka Server started' "$RUN/kafka.log"
  elif [ "$1" = RabbitMQ ]; then
    port=$(free_port)
    BROKER=amqp://127.0.0.1:$port
    launch rabbitmq "$ROOT/dev" rabbitmq --dir "$RUN/rabbitmq" \
      --port "$port" --erlang-ports "$(free_port),$(free_port)"
    await rabbitmq grep -q 'Server startup complete' "$RUN/rabbitmq.log"
  fi
}

# start_services WEB_ORIGIN
start_services() {
  local name address schemas=() subgraphs=() checks=() check
  for name in orders notifications tasks; do
    address=127.0.0.1:$(free_port)
    launch $name "$BIN/$name" --listen "$address" --redis "$REDIS" --broker "$BROKER"
    schemas+=(--schema "$name=$ROOT/subgraphs/$name/schema.graphql")
    subgraphs+=(--subgraph-url "$name=http://$address/graphql")
    checks+=("$name http://$address/health")
  done
  launch worker "$STATE/worker/bin/python3" "$ROOT/subgraphs/worker/worker.py" --redis "$REDIS"

  WATCHERS=() ROUTERS=()
  for name in watcher1 watcher2; do
    address=127.0.0.1:$(free_port)
    launch $name "$BIN/watcher" run "${schemas[@]}" --admin-listen "$address" \
      --redis "$REDIS" --source "$BROKER" --source "$REDIS_SOURCE"
    WATCHERS+=("http://$address/metrics")
    checks+=("$name http://$address/ready")
  done
  for name in router1 router2; do
    address=127.0.0.1:$(free_port)
    launch $name "$BIN/watcher-router" --supergraph "$ROOT/subgraphs/supergraph.graphql" \
      "${subgraphs[@]}" --cors-origin "$1" \
      --listen "$address" --callback-listen "127.0.0.1:$(free_port)"
    ROUTERS+=("http://$address/graphql")
    checks+=("$name http://$address/health")
  done
  for check in "${checks[@]}"; do await "${check% *}" answers "${check#* }"; done
  # RabbitMQ keeps nothing for a queue that is not bound yet.
  if [[ $BROKER == amqp:* ]]; then
    await notifications grep -q 'consuming from RabbitMQ' "$RUN/notifications.log"
  fi
}

# start_web ORIGIN
start_web() {
  launch web env "VITE_GRAPHQL_URL=${ROUTERS[0]},${ROUTERS[1]}" \
    npm --prefix "$ROOT/web" run dev -- --host 127.0.0.1 --port "${1##*:}" --strictPort
  await web answers "$1"
}
