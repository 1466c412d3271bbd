# Add to any other: metrics, alerts and dashboards for kube-prometheus-stack.

monitoring:
  serviceMonitor: {enabled: true}
  prometheusRule: {enabled: true}
  dashboards: {enabled: true}
  redisExporter: {enabled: true}
  labels: {release: kube-prometheus-stack}
  runbookUrl: https://git.example.com/watcher/blob/main/docs/RUNBOOK.md

networkPolicy:
  scrapers:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
