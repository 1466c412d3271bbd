# GKE, with Memorystore and Managed Service for Apache Kafka. Here the watcher is also the subgraph.

images:
  registry: europe-docker.pkg.dev/my-project/platform

# rediss://:AUTH_STRING@ADDRESS:6378. Memorystore evicts by default: set maxmemory-policy to noeviction.
redis:
  existingSecret: {name: redis, key: url}

# The password is the service account's JSON key, in base64.
sources:
  default:
    url: "kafka://bootstrap.events.europe-west1.managedkafka.my-project.cloud.goog:9092\
      ?sasl.mechanism=PLAIN\
      &sasl.username=watcher%40my-project.iam.gserviceaccount.com\
      &sasl.password.file=/etc/watcher/secrets/kafka/password"

secretFiles: [kafka, redis-ca]

allowCallbacks: ["http://*.routers.graph.svc.cluster.local:4010"]

otlpEndpoint: http://collector.opentelemetry:4318

watcher:
  actAsSubgraph: true
  flags:
    # The router sets this header from the user's token.
    bind-header: [x-user-id=userId]
  env:
    # Memorystore has a certificate authority of its own.
    - {name: SSL_CERT_FILE, value: /etc/watcher/secrets/redis-ca/ca.pem}

networkPolicy:
  enabled: true
  routers:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: graph}
