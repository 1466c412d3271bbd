{{- $id := list . "watcher" }}{{ $watcher := .Values.watcher -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "watcher.metadata" (list . "schemas") | nindent 2 }}
data:
  {{- range $name, $sdl := .Values.schemas }}
  {{- dict (print $name ".graphql") $sdl | toYaml | nindent 2 }}
  {{- end }}
{{- if .Values.serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "watcher.serviceAccount" . }}
  {{- omit (include "watcher.metadata" $id | fromYaml) "name" | toYaml | nindent 2 }}
  annotations: {{- toYaml .Values.serviceAccount.annotations | nindent 4 }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "watcher.metadata" $id | nindent 2 }}
spec:
  selector: {{- include "watcher.hosts" . | nindent 4 }}
  ports:
    - {name: admin, port: 4100, targetPort: admin}
    {{- if $watcher.actAsSubgraph }}
    - {name: subgraph, port: 4001, targetPort: subgraph}
    {{- end }}
{{- if eq $watcher.mode "deployment" }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "watcher.metadata" $id | nindent 2 }}
spec:
  # One at a time, and only once its successor can take its shards.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  minReadySeconds: 5
  {{- include "watcher.workload" (list . "watcher" $watcher (dict "labels" (dict "runs-watcher" "true"))) | nindent 2 }}
      serviceAccountName: {{ include "watcher.serviceAccount" . }}
      {{- include "watcher.gracePeriod" $watcher.drainSeconds | nindent 6 }}
      containers: {{- include "watcher.watcherContainer" (list . (keys .Values.schemas)) | nindent 8 }}
      volumes: {{- include "watcher.watcherVolumes" . | nindent 8 }}
{{ include "watcher.scaling" (list . "watcher" $watcher "Deployment") }}
{{- end }}
