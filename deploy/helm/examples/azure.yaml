# AKS, with Azure Managed Redis and the Kafka endpoint of Event Hubs.

images:
  registry: myregistry.azurecr.io

# rediss+cluster://:ACCESS_KEY@HOST:10000, with the OSS cluster policy and no eviction.
# Azure Cache for Redis stops at Redis 6, which is too old.
redis:
  existingSecret: {name: redis, key: url}

# The password is the namespace's connection string. Azure drops connections that idle for 240 s.
sources:
  default:
    url: "kafka://my-namespace.servicebus.windows.net:9093\
      ?sasl.mechanism=PLAIN\
      &sasl.username=$ConnectionString&sasl.password.file=/etc/watcher/secrets/kafka/password\
      &socket.keepalive.enable=true&connections.max.idle.ms=180000"

secretFiles: [kafka]

allowCallbacks: ["http://*.routers.graph.svc.cluster.local:4010"]
