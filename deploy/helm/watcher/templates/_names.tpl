{{/* Short enough that the longest suffix still makes a DNS label. */}}
{{- define "watcher.name" -}}
{{- $name := ternary .Release.Name (print .Release.Name "-watcher") (contains "watcher" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | replace "." "-" | trunc 30 | trimSuffix "-" -}}
{{- end }}

{{/* The next three take (list $ COMPONENT). */}}
{{- define "watcher.nameOf" -}}
{{- include "watcher.name" (first .) }}{{ if ne (last .) "watcher" }}-{{ last . }}{{ end -}}
{{- end }}

{{- define "watcher.selector" -}}
{{ include "watcher.release" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "watcher.metadata" -}}
name: {{ include "watcher.nameOf" . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "watcher.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "watcher.release" -}}
app.kubernetes.io/name: watcher
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Selects the pods with a watcher in them, in either mode. */}}
{{- define "watcher.hosts" -}}
{{ include "watcher.release" . }}
runs-watcher: "true"
{{- end }}

{{/* A subgraph's name as a component. */}}
{{- define "watcher.subgraph" -}}
subgraph-{{ . | lower | replace "_" "-" }}
{{- end }}

{{/* (list $ NAME): one of the images of deploy/Dockerfile. */}}
{{- define "watcher.image" -}}
{{- $images := (first .).Values.images -}}
{{- with $images.registry }}{{ trimSuffix "/" . }}/{{ end -}}
{{ last . }}:{{ $images.tag | default (first .).Chart.AppVersion }}
{{- end }}

{{- define "watcher.serviceAccount" -}}
{{- $account := .Values.serviceAccount -}}
{{- $account.name | default (ternary (include "watcher.name" .) "default" $account.create) -}}
{{- end }}

{{/* Each router pod is a name under this domain. */}}
{{- define "watcher.routerDomain" -}}
{{ include "watcher.name" . }}-router-pods.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end }}
