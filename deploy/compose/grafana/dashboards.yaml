apiVersion: 1
providers:
  - name: Watcher
    folder: Watcher
    type: file
    options: {path: /etc/grafana/dashboards}
