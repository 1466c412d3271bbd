# shellcheck shell=bash
# ./dev kafka: one KRaft node on loopback, in the foreground.

port=9092 controller_port='' dir='' config=/dev/null listeners='' format=(--config server.properties)
while [ $# -gt 0 ]; do
  case $1 in
    --port) port=${2:-} ;;
    --controller-port) controller_port=${2:-} ;;
    --dir) dir=${2:-} ;;
    --config) config=${2:-} ;;
    --listener) listeners+=,${2:-} ;;
    --scram-user)
      user=${2:-}
      for bits in 256 512; do
        format+=(--add-scram "SCRAM-SHA-$bits=[name=${user%%:*},password=${user#*:}]")
      done
      ;;
    *) misuse "kafka has no option '$1'" ;;
  esac
  [ -n "${2:-}" ] || misuse "$1 needs a value"
  shift 2
done
need_port "$port"
controller_port=${controller_port:-$((port + 1))}
need_port "$controller_port"
extra=$(cat "$config")

need_kafka
if is_listening "$port"; then
  die "port $port is in use; choose another with --port"
fi
if [ -z "$dir" ]; then
  dir=$STATE/kafka-data/$port
  rm -rf "$dir"
fi
mkdir -p "$dir"
cd "$dir" || exit

# The short broker session lets a killed broker register again without a 9 s wait.
cat >server.properties <<END
process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$controller_port$listeners
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL
controller.listener.names=CONTROLLER
controller.quorum.voters=1@127.0.0.1:$controller_port
log.dirs=data
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=4000
group.initial.rebalance.delay.ms=0
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
share.coordinator.state.topic.num.partitions=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
log.cleaner.dedupe.buffer.size=4194304
num.network.threads=2
num.io.threads=2
$extra
END

jvm=(java -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp "$KAFKA_JARS/*"
  -Dorg.slf4j.simpleLogger.defaultLogLevel=warn
  -Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info)
if [ ! -f data/meta.properties ]; then
  "${jvm[@]}" kafka.tools.StorageTool format \
    "${format[@]}" --cluster-id d2F0Y2hlci1kZXYta2Fmaw >&2
fi

echo "kafka://127.0.0.1:$port"
say "Kafka is ready when it logs that it has started; Ctrl-C stops it"
exec "${jvm[@]}" kafka.Kafka server.properties
