# Add to trial.yaml: Apollo Router in place of watcher-router.
#
#   kubectl create secret generic graphos --from-literal=APOLLO_KEY=… --from-literal=APOLLO_GRAPH_REF=…
#   helm … --set-file router.apollo.config=router/configs/apollo-router.yaml

router:
  enabled: true
  kind: apollo
  apollo: {graphosSecret: graphos}
  autoscaling: {enabled: true}
