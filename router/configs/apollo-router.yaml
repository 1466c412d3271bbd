# Apollo Router 2.17 in front of the watcher. docs/ROUTER.md explains each choice.
# Subscriptions need a GraphOS licence (APOLLO_KEY and APOLLO_GRAPH_REF).
#
#   router --config apollo-router.yaml --supergraph supergraph.graphql

supergraph:
  listen: 0.0.0.0:4000
  path: /graphql

health_check:
  enabled: true
  listen: 0.0.0.0:8088

subscription:
  enabled: true
  # The oldest events that overflow this ring are dropped without a word. The default is 128.
  queue_capacity: 1024
  # A client that joins an equal subscription gets no backfill for its `after`.
  deduplication:
    all:
      enabled: false
  mode:
    callback:
      # Must reach this very pod, not a load balancer, and end in `path`.
      # On Kubernetes: http://$(POD_IP):4010/callback
      public_url: "${env.CALLBACK_PUBLIC_URL:-http://127.0.0.1:4010/callback}"
      # A port of its own, which clients cannot reach.
      listen: 0.0.0.0:4010
      path: /callback
      heartbeat_interval: "${env.HEARTBEAT_INTERVAL:-30s}"

# Otherwise the reason for a refused subscription is redacted.
include_subgraph_errors:
  all: true

headers:
  all:
    request:
      operations:
        - propagate:
            named: authorization
        - propagate:
            named: x-request-id

cors:
  allow_headers: [content-type, authorization, x-request-id]
  policies:
    - origins: ["${env.CORS_ORIGIN:-http://localhost:5173}"]

telemetry:
  exporters:
    metrics:
      prometheus:
        enabled: true
        listen: 0.0.0.0:9090
        path: /metrics
    tracing:
      otlp:
        enabled: true
        endpoint: "${env.OTLP_ENDPOINT:-http://127.0.0.1:4317}"
        protocol: grpc
  instrumentation:
    events:
      supergraph:
        error: error
        # One log line for each event of a subscription. Remove it under heavy load.
        subscription.event:
          message: subscription event
          level: info
          on: event_response
          condition:
            eq:
              - operation_kind: string
              - subscription
          attributes:
            graphql.operation.name: true
