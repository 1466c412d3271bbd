global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [/etc/prometheus/alerts.yaml]

# The alerts and dashboards select by these job names.
scrape_configs:
  - job_name: watcher
    static_configs:
      - targets: ["watcher-1:4100", "watcher-2:4100"]
  - job_name: watcher-router
    static_configs:
      - targets: ["router-1:4000", "router-2:4000"]
  - job_name: watcher-redis
    static_configs:
      - targets: ["redis-exporter:9121"]
