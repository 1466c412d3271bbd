# Redis, the brokers and the archive.

x-probe: &probe
  interval: 5s
  timeout: 10s
  start_period: 90s

services:
  redis:
    image: redis:7.4-alpine
    command: [redis-server, --appendonly, "yes", --maxmemory, 1gb, --maxmemory-policy, noeviction]
    volumes: ["redis:/data"]
    healthcheck:
      <<: *probe
      test: [CMD, redis-cli, -e, ping]

  kafka:
    image: apache/kafka:4.1.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:9092,HOST://:9094,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:9092,HOST://127.0.0.1:9094
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_NUM_PARTITIONS: 6
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_HEAP_OPTS: -Xmx512m
    volumes: ["kafka:/var/lib/kafka/data"]
    ports: ["127.0.0.1:9094:9094"]
    healthcheck:
      <<: *probe
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "localhost:9092", --list]
      # Each check starts a JVM.
      interval: 15s

  kafka-ui:
    image: ghcr.io/kafbat/kafka-ui:v1.3.0
    environment:
      KAFKA_CLUSTERS_0_NAME: watcher
      KAFKA_CLUSTERS_0_BOOTSTRAPSERVERS: kafka:9092
    ports: ["127.0.0.1:8081:8080"]
    depends_on:
      kafka: {condition: service_healthy}
    healthcheck:
      <<: *probe
      test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:8080/actuator/health"]

  rabbitmq:
    profiles: [rabbitmq]
    image: rabbitmq:4.1-management-alpine
    environment: {RABBITMQ_DEFAULT_USER: watcher, RABBITMQ_DEFAULT_PASS: watcher}
    ports: ["127.0.0.1:15672:15672"]
    healthcheck:
      <<: *probe
      # As root, an early check would create a cookie that the server cannot read.
      test: [CMD, su-exec, rabbitmq, rabbitmq-diagnostics, -q, check_port_connectivity]

  postgres:
    profiles: [postgres]
    image: postgres:17-alpine
    environment: {POSTGRES_USER: watcher, POSTGRES_PASSWORD: watcher}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *probe
      # Over TCP, which the server that sets the database up does not listen on.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=watcher]

volumes:
  redis:
  kafka:
  postgres:
