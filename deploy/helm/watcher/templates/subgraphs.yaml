{{- range $name, $given := .Values.subgraphs }}
{{- $subgraph := mergeOverwrite (deepCopy $.Values.subgraphDefaults) $given }}
{{- $component := include "watcher.subgraph" $name }}
{{- $hasSidecar := and (eq $.Values.watcher.mode "sidecar") (hasKey $.Values.schemas $name) }}
{{- $labels := dict "runs-subgraph" "true" }}
{{- if $hasSidecar }}{{ $_ := set $labels "runs-watcher" "true" }}{{ end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "watcher.metadata" (list $ $component) | nindent 2 }}
spec:
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  {{- include "watcher.workload" (list $ $component $subgraph (dict "labels" $labels)) | nindent 2 }}
      {{- include "watcher.gracePeriod" (max 20 $.Values.watcher.drainSeconds) | nindent 6 }}
      containers:
        - name: subgraph
          {{- $image := $subgraph.image | default (include "watcher.image" (list $ "watcher-examples")) }}
          {{- include "watcher.container" (list $ $image) | nindent 10 }}
          {{- with $subgraph.command | default (ternary (list $name) list (empty $subgraph.image)) }}
          command: {{ toJson . }}
          {{- end }}
          {{- with $subgraph.args }}
          args: {{ toJson . }}
          {{- end }}
          env:
            - name: SUBGRAPH_LISTEN
              value: 0.0.0.0:{{ $subgraph.port }}
            {{- include "watcher.redisVariable" (list $ "SUBGRAPH_REDIS") | nindent 12 }}
            - name: SUBGRAPH_REDIS_PREFIX
              value: {{ $.Values.redis.prefix | quote }}
            - name: SUBGRAPH_ALLOW_CALLBACK
              value: {{ include "watcher.allowList" $ | quote }}
            {{- if $.Values.trial.kafka.enabled }}
            - name: SUBGRAPH_BROKER
              value: {{ include "watcher.trialKafka" $ }}
            {{- end }}
            {{- with $subgraph.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: http, containerPort: {{ $subgraph.port }}}
          readinessProbe:
            httpGet: {path: {{ $subgraph.healthPath | quote }}, port: http}
            periodSeconds: 2
          {{- include "watcher.linger" . | nindent 10 }}
          resources: {{- toYaml $subgraph.resources | nindent 12 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
        {{- if $hasSidecar }}
        {{- include "watcher.watcherContainer" (list $ (list $name)) | nindent 8 }}
      serviceAccountName: {{ include "watcher.serviceAccount" $ }}
        {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- if $hasSidecar }}{{ include "watcher.watcherVolumes" $ | nindent 8 }}{{ end }}
{{ include "watcher.service" (list $ $component "http" $subgraph.port) }}
{{ include "watcher.scaling" (list $ $component $subgraph "Deployment") }}
{{- end }}
