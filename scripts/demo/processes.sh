# shellcheck shell=bash
# The demo's processes, by name. Each has a command, a log and a process id in $RUN.

# A free loopback port, below the kernel's ephemeral range and above the tests' range.
free_port() {
  local port
  while :; do
    port=$((30000 + RANDOM % 2700))
    if ! is_listening "$port" && mkdir "$RUN/port-$port" 2>/dev/null; then
      echo "$port"
      return
    fi
  done
}

# launch NAME COMMAND...
launch() {
  printf '%q ' exec "${@:2}" >"$RUN/$1.command"
  start "$1"
}

# Each gets its own process group, so that stopping it stops its children, and Ctrl-C reaches
# only this script.
start() {
  set -m
  "$BASH" "$RUN/$1.command" </dev/null >>"$RUN/$1.log" 2>&1 &
  set +m
  echo $! >"$RUN/$1.pid"
  disown
}

is_running() {
  [ -f "$RUN/$1.pid" ] && kill -0 "$(cat "$RUN/$1.pid")" 2>/dev/null
}

# Nothing here has data worth a graceful stop, and a crash is what the demo wants to show.
stop() {
  kill -KILL -- "-$(cat "$RUN/$1.pid")" 2>/dev/null || true
  while is_running "$1"; do sleep 0.05; done
  rm "$RUN/$1.pid"
}

stop_all() {
  local file
  for file in "$RUN"/*.pid; do
    if [ -f "$file" ]; then stop "$(basename "$file" .pid)"; fi
  done
  rm -rf "$RUN"/port-* "$RUN/kafka" "$RUN/rabbitmq"
}

# await NAME COMMAND...: repeats COMMAND until it succeeds, unless process NAME ends first.
await() {
  local deadline=$((SECONDS + 120))
  until "${@:2}" >/dev/null 2>&1; do
    if ! is_running "$1" || [ $SECONDS -gt $deadline ]; then
      tail -n 20 "$RUN/$1.log" >&2
      die "gave up waiting for $1 (${*:2}); the logs are in $RUN"
    fi
    sleep 0.1
  done
}

answers() {
  curl --silent --fail --noproxy '*' --max-time 5 "$1"
}
