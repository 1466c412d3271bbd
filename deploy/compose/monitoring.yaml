# Metrics, alerts, dashboards and traces. The alerts and dashboards are the chart's.

x-probe: &probe
  interval: 5s
  timeout: 3s
  start_period: 60s

services:
  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../helm/watcher/monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro
    ports: ["127.0.0.1:9090:9090"]
    healthcheck:
      <<: *probe
      test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:9090/-/ready"]

  redis-exporter:
    image: oliver006/redis_exporter:v1.74.0-alpine
    command: ["--redis.addr=redis://redis:6379", "--web.listen-address=0.0.0.0:9121"]
    healthcheck:
      <<: *probe
      test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:9121/health"]

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:-watcher}
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/watcher-subscriptions.json
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/watcher.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/watcher.yaml:ro
      - ../helm/watcher/monitoring/dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]
    healthcheck:
      <<: *probe
      test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:3000/api/health"]

  # Its image holds no program that could check its health.
  otel-collector:
    image: otel/opentelemetry-collector:0.131.0
    volumes: ["./otel-collector.yaml:/etc/otelcol/config.yaml:ro"]
    depends_on:
      jaeger: {condition: service_healthy}

  jaeger:
    image: jaegertracing/jaeger:2.9.0
    ports: ["127.0.0.1:16686:16686"]
    healthcheck:
      <<: *probe
      test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:16686/"]
