# The whole demo in one namespace, with its own Redis and Kafka. docs/DEPLOYING.md has the command.

trial:
  redis: {enabled: true}
  kafka: {enabled: true}
  worker: {enabled: true}

sources:
  # The tasks subgraph publishes to streams on the watcher's own Redis.
  redis: {url: $(WATCHER_REDIS)}

subgraphs:
  orders: {replicas: 2}
  notifications: {replicas: 2}
  tasks: {replicas: 2}

router: {enabled: true}
web: {enabled: true}

ingress:
  enabled: true
  className: nginx
  annotations:
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"

networkPolicy: {enabled: true}
