# Add to trial.yaml: a watcher in each subgraph pod, scaled with it.

watcher:
  mode: sidecar
  resources:
    requests: {cpu: 100m, memory: 128Mi}

subgraphDefaults:
  autoscaling: {enabled: true}
