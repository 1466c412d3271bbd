# shellcheck shell=bash
# ./dev demo: the whole system on loopback.

# shellcheck source=scripts/demo/processes.sh
source "$ROOT/scripts/demo/processes.sh"
# shellcheck source=scripts/demo/stack.sh
source "$ROOT/scripts/demo/stack.sh"
# shellcheck source=scripts/demo/traffic.sh
source "$ROOT/scripts/demo/traffic.sh"

once='' broker='' web=''
for option in "$@"; do
  case $option in
    --once) once=1 ;;
    --kafka) broker=Kafka ;;
    --rabbitmq) broker=RabbitMQ ;;
    *) misuse "demo has no option '$option'" ;;
  esac
done

need curl
need_redis
need_venv worker "$ROOT/subgraphs/worker/requirements.txt"
features=''
case $broker in
  Kafka) need_kafka ;;
  RabbitMQ) need_rabbitmq && features=rabbitmq ;;
esac
if [ -z "$once" ] && have_node; then
  need_node_modules web
  web=1
fi
build --features "$features"

RUN=$(mktemp -d "$STATE/demo.XXXXXX")
trap 'trap "" INT TERM HUP; stop_all' EXIT
trap 'exit 130' INT TERM HUP

say "starting Redis${broker:+, $broker}, three subgraphs, a worker, two watchers and two routers"
web_origin=http://127.0.0.1:$(free_port)
start_brokers "$broker"
start_services "$web_origin"
start_subscribers

if [ -n "$once" ]; then
  say "placing an order and delivering it; subscribed clients receive:"
  check_order
  say "killing watcher1 and router1 with kill -9, and placing another:"
  stop watcher1
  stop router1
  check_order
  await worker is_running worker
  say "all 12 events arrived, once each and in order"
  stop_all
  rm -rf "$RUN"
  exit
fi

web_address="left out, because it needs $NODE_WANTED"
if [ -n "$web" ]; then
  start_web "$web_origin"
  web_address=$web_origin
fi
cat <<END

  Web app   $web_address
  GraphQL   ${ROUTERS[*]}
  Metrics   ${WATCHERS[*]}
  Redis     $REDIS
  Logs      $RUN

Subscribe from another terminal:

  curl -N ${ROUTERS[0]} -H 'content-type: application/json' -H 'accept: text/event-stream' \\
    -d '{"query":"subscription { orderStatusChanged { orderId newStatus cursor } }"}'

Type here, then Enter:

  (nothing)   place an order and deliver it
  watcher1    kill -9 it, or start it again; also watcher2, router1, router2,
              orders, notifications, tasks and worker
  quit        stop everything, as Ctrl-C does

Kill a watcher or a router, and each order still shows all six of its events, once.
Subscribed clients receive:

END

exec 3<"$RUN/client-orders.log" 4<"$RUN/client-notifications.log" 5<"$RUN/client-statuses.log"
set -m
while sleep 0.1; do cat <&3 && cat <&4 && cat <&5; done &
set +m
echo $! >"$RUN/display.pid"
disown

run_order >/dev/null || true
while read -r name; do
  name=$(tr -d '[:space:]' <<<"$name" | tr '[:upper:]' '[:lower:]')
  case $name in
    '') run_order >/dev/null || true ;;
    q | quit | exit) exit ;;
    watcher[12] | router[12] | orders | notifications | tasks | worker)
      if is_running "$name"; then
        stop "$name" && say "killed $name"
      else
        start "$name" && say "started $name"
      fi
      ;;
    *) say "there is no '$name'; try watcher1, router1 or quit" ;;
  esac
done
# With no terminal to read from, run until a signal comes.
while sleep 1; do :; done
