# shellcheck shell=bash
# ./dev rabbitmq: one RabbitMQ node on loopback, in the foreground.

port=5672 erlang_ports='' dir='' config=/dev/null
while [ $# -gt 0 ]; do
  case $1 in
    --port) port=${2:-} ;;
    --erlang-ports) erlang_ports=${2:-} ;;
    --dir) dir=${2:-} ;;
    --config) config=${2:-} ;;
    *) misuse "rabbitmq has no option '$1'" ;;
  esac
  [ -n "${2:-}" ] || misuse "$1 needs a value"
  shift 2
done
need_port "$port"
erlang_ports=${erlang_ports:-$((port + 1)),$((port + 2))}
[[ $erlang_ports == *,* ]] || misuse "--erlang-ports takes two ports, as in 5673,5674"
need_port "${erlang_ports%%,*}"
need_port "${erlang_ports#*,}"
extra=$(cat "$config")

need_rabbitmq
if is_listening "$port"; then
  die "port $port is in use; choose another with --port"
fi
if [ -z "$dir" ]; then
  dir=$STATE/rabbitmq-data/$port
  rm -rf "$dir"
fi
mkdir -p "$dir"
cd "$dir" || exit

cat >rabbitmq.conf <<END
listeners.tcp.1 = 127.0.0.1:$port
$extra
END
echo '[].' >enabled_plugins

# Nothing of the system's RabbitMQ is read or written.
export HOME=$PWD RABBITMQ_CONF_ENV_FILE=$PWD/none RABBITMQ_CONFIG_FILE=$PWD/rabbitmq.conf
export RABBITMQ_ADVANCED_CONFIG_FILE=$PWD/none.config RABBITMQ_LOGS=- RABBITMQ_LOG_BASE=$PWD
export RABBITMQ_MNESIA_BASE=$PWD/data RABBITMQ_ENABLED_PLUGINS_FILE=$PWD/enabled_plugins
export RABBITMQ_NODENAME=rabbit@localhost RABBITMQ_DIST_PORT=${erlang_ports%%,*}
export ERL_EPMD_ADDRESS=127.0.0.1 ERL_EPMD_PORT=${erlang_ports#*,}
# It shares the machine, so it pins no thread to a core.
export RABBITMQ_SCHEDULER_BIND_TYPE=u
# With input allowed, the start script becomes the server, so that signals reach it.
export RABBITMQ_ALLOW_INPUT=1
export RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS='-noinput +Bd -kernel inet_dist_use_interface {127,0,0,1}'

# Erlang would start its port mapper as a daemon that outlives it. This one ends with the server,
# and the last server's may still be ending.
for _ in {1..50}; do
  if is_listening "$ERL_EPMD_PORT"; then sleep 0.1; fi
done
(
  epmd &
  while kill -0 $$; do sleep 0.2; done
  kill $!
) >/dev/null 2>&1 &
for _ in {1..50}; do
  is_listening "$ERL_EPMD_PORT" || sleep 0.1
done

echo "amqp://127.0.0.1:$port"
say "RabbitMQ is ready when it logs that its startup is complete; Ctrl-C stops it"
exec "$RABBITMQ_SERVER"
