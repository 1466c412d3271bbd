{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.serviceMonitor.enabled }}
{{- /* Component, port, and the job that the alerts and dashboards select. */}}
{{- $targets := list (list "watcher" "admin" "watcher") }}
{{- if .Values.router.enabled }}
{{- $targets = append $targets (list "router-pods" "metrics" "watcher-router") }}
{{- end }}
{{- if $monitoring.redisExporter.enabled }}
{{- $targets = append $targets (list "redis-exporter" "metrics" "watcher-redis") }}
{{- end }}
{{- range $targets }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "watcher.metadata" (list $ (first .)) | nindent 2 }}
    {{- with $monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "watcher.selector" (list $ (first .)) | nindent 6 }}
  endpoints:
    - port: {{ index . 1 }}
      interval: {{ $monitoring.serviceMonitor.interval }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ last . }}}
        # A router keeps its name when it is replaced, but not its address.
        - {action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_name]}
{{- end }}
{{- end }}
{{- if $monitoring.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "watcher.metadata" (list . "alerts") | nindent 2 }}
    {{- with $monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- $rules := .Files.Get "monitoring/alerts.yaml" | replace "docs/RUNBOOK.md" $monitoring.runbookUrl }}
  {{- $rules | replace "{job=" (printf "{namespace=%q, job=" .Release.Namespace) | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboards.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "watcher.metadata" (list . "dashboards") | nindent 2 }}
    {{- with $monitoring.dashboards.labels }}{{ toYaml . | nindent 4 }}{{ end }}
data: {{- (.Files.Glob "monitoring/dashboards/*.json").AsConfig | nindent 2 }}
{{- end }}
{{- if $monitoring.redisExporter.enabled }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "watcher.metadata" (list . "redis-exporter") | nindent 2 }}
spec:
  {{- include "watcher.workload" (list . "redis-exporter" dict) | nindent 2 }}
      containers:
        - name: redis-exporter
          {{- include "watcher.container" (list . $monitoring.redisExporter.image) | nindent 10 }}
          env: {{- include "watcher.redisVariable" (list . "REDIS_ADDR") | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 9121}
          readinessProbe:
            httpGet: {path: /health, port: metrics}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 128Mi}
{{ include "watcher.service" (list . "redis-exporter" "metrics" 9121) }}
{{- end }}
