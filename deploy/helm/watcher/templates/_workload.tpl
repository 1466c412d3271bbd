{{/* What all workloads share. These take (list $ COMPONENT VALUES) unless they say otherwise. */}}

{{/*
A workload's spec, up to where the pod's own settings and containers follow. A fourth item holds
what the chart itself adds to `pod`.
*/}}
{{- define "watcher.workload" -}}
{{- $root := index . 0 }}{{ $id := slice . 0 2 }}{{ $values := index . 2 }}
{{- $pod := mergeOverwrite (deepCopy $root.Values.pod) (deepCopy ($values.pod | default dict)) }}
{{- range slice . 3 }}{{ $pod = mergeOverwrite $pod . }}{{ end }}
{{- if not ($values.autoscaling).enabled -}}
replicas: {{ $values.replicas | default 1 }}
{{ end -}}
selector:
  matchLabels: {{- include "watcher.selector" $id | nindent 4 }}
template:
  metadata:
    labels:
      {{- include "watcher.selector" $id | nindent 6 }}
      {{- with $pod.labels }}{{ toYaml . | nindent 6 }}{{ end }}
    {{- with $pod.annotations }}
    annotations: {{- toYaml . | nindent 6 }}
    {{- end }}
  spec:
    automountServiceAccountToken: false
    # Links would set WATCHER_* and KAFKA_* variables, which these programs read as settings.
    enableServiceLinks: false
    {{- range $key, $value := omit $pod "labels" "annotations" }}
    {{- if $value }}{{ dict $key $value | toYaml | nindent 4 }}{{ end }}
    {{- end }}
    {{- with $root.Values.images.pullSecrets }}
    imagePullSecrets:
      {{- range . }}
      - name: {{ . | quote }}
      {{- end }}
    {{- end }}
    topologySpreadConstraints:
      {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
      - topologyKey: {{ . }}
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {{- include "watcher.selector" $id | nindent 12 }}
      {{- end }}
{{- end }}

{{/* The disruption budget, and the autoscaler if it is on. A fourth item is the workload's kind. */}}
{{- define "watcher.scaling" -}}
{{- $id := slice . 0 2 }}{{ $autoscaling := (index . 2).autoscaling | default dict -}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "watcher.metadata" $id | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "watcher.selector" $id | nindent 6 }}
{{- if $autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "watcher.metadata" $id | nindent 2 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: {{ index . 3 }}
    name: {{ include "watcher.nameOf" $id }}
  minReplicas: {{ $autoscaling.minReplicas }}
  maxReplicas: {{ $autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $autoscaling.targetCpuPercent }}}
  behavior:
    # Every pod that leaves moves subscriptions, so they leave one at a time.
    scaleDown:
      policies: [{type: Pods, value: 1, periodSeconds: 60}]
{{- end }}
{{- end }}

{{/* (list $ COMPONENT PORT_NAME PORT): a Service with one port. */}}
{{- define "watcher.service" -}}
---
apiVersion: v1
kind: Service
metadata: {{- include "watcher.metadata" (slice . 0 2) | nindent 2 }}
spec:
  selector: {{- include "watcher.selector" (slice . 0 2) | nindent 4 }}
  ports:
    - {name: {{ index . 2 }}, port: {{ index . 3 }}, targetPort: {{ index . 2 }}}
{{- end }}

{{/* (list $ IMAGE): how a container begins. */}}
{{- define "watcher.container" -}}
image: {{ last . | quote }}
imagePullPolicy: {{ (first .).Values.images.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Keeps serving until every node has taken the pod out of its Service. */}}
{{- define "watcher.linger" -}}
lifecycle:
  preStop:
    sleep: {seconds: 5}
{{- end }}

{{/* DRAIN_SECONDS: the linger, the drain, and 5 s to exit. */}}
{{- define "watcher.gracePeriod" -}}
terminationGracePeriodSeconds: {{ add 5 . 5 }}
{{- end }}
