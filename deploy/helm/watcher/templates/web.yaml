{{- if .Values.web.enabled -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "watcher.metadata" (list . "web") | nindent 2 }}
spec:
  {{- include "watcher.workload" (list . "web" .Values.web) | nindent 2 }}
      containers:
        - name: web
          {{- include "watcher.container" (list . (include "watcher.image" (list . "watcher-web"))) | nindent 10 }}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /, port: http}
          {{- include "watcher.linger" . | nindent 10 }}
          resources: {{- toYaml .Values.web.resources | nindent 12 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
{{ include "watcher.service" (list . "web" "http" 8080) }}
{{ include "watcher.scaling" (list . "web" .Values.web "Deployment") }}
{{- end }}
