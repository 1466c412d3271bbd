# Apollo Router beside the two routers, and Kong in front of them.

services:
  apollo-router:
    profiles: [apollo]
    image: ghcr.io/apollographql/router:v2.17.0
    entrypoint:
      - sh
      - -c
      - >-
        cat /etc/router/router.yaml /etc/router/subgraphs.yaml >/tmp/router.yaml &&
        exec /dist/router --config /tmp/router.yaml --supergraph /etc/router/supergraph.graphql
    environment:
      APOLLO_KEY:
      APOLLO_GRAPH_REF:
      CALLBACK_PUBLIC_URL: http://apollo-router:4010/callback
      CORS_ORIGIN: http://localhost:8080
      OTLP_ENDPOINT: http://otel-collector:4317
    volumes:
      - ../../router/configs/apollo-router.yaml:/etc/router/router.yaml:ro
      - ../../subgraphs/supergraph.graphql:/etc/router/supergraph.graphql:ro
    configs:
      - {source: apollo-subgraphs, target: /etc/router/subgraphs.yaml}
    ports: ["127.0.0.1:4002:4000"]
    healthcheck:
      # The image has no HTTP client.
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/4000"]
      interval: 5s
      start_period: 60s

  kong:
    profiles: [kong]
    image: kong:3.9
    environment:
      KONG_DATABASE: "off"
      KONG_DECLARATIVE_CONFIG: /etc/kong/routes.yaml
      # With the certificate that Kong signs for itself. KONG_SSL_CERT and KONG_SSL_CERT_KEY name yours.
      KONG_PROXY_LISTEN: 0.0.0.0:8443 ssl
      KONG_ADMIN_LISTEN: "off"
    configs:
      - {source: kong-routes, target: /etc/kong/routes.yaml}
    ports: ["127.0.0.1:8443:8443"]
    depends_on:
      router-1: {condition: service_healthy}
      router-2: {condition: service_healthy}
    healthcheck:
      test: [CMD, kong, health]
      interval: 5s
      start_period: 60s

configs:
  apollo-subgraphs:
    content: |
      override_subgraph_url:
        orders: http://orders:4011/graphql
        notifications: http://notifications:4011/graphql
        tasks: http://tasks:4011/graphql

  kong-routes:
    content: |
      _format_version: "3.0"
      upstreams:
        - name: routers
          targets: [{target: "router-1:4000"}, {target: "router-2:4000"}]
      services:
        - name: graphql
          url: http://routers/graphql
          routes:
            - name: graphql
              paths: ["~/graphql$$"]
              protocols: [https]
              preserve_host: true
              # Or events would wait until a buffer fills.
              response_buffering: false
          plugins:
            - name: key-auth
              config: {hide_credentials: true, run_on_preflight: false}
            - name: rate-limiting
              config: {minute: 600, policy: local}
      consumers:
        - username: demo
          keyauth_credentials: [{key: "${KONG_API_KEY:-watcher}"}]
