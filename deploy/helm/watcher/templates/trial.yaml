{{- $trial := .Values.trial }}
{{- if $trial.redis.enabled }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "watcher.metadata" (list . "redis") | nindent 2 }}
spec:
  strategy: {type: Recreate}
  {{- include "watcher.workload" (list . "redis" dict) | nindent 2 }}
      containers:
        - name: redis
          {{- include "watcher.container" (list . $trial.redis.image) | nindent 10 }}
          args: [redis-server, --save, "", --maxmemory, 1gb, --maxmemory-policy, noeviction]
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 2
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1536Mi}
{{ include "watcher.service" (list . "redis" "redis" 6379) }}
{{- end }}
{{- if $trial.kafka.enabled }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "watcher.metadata" (list . "kafka") | nindent 2 }}
spec:
  strategy: {type: Recreate}
  {{- include "watcher.workload" (list . "kafka" dict) | nindent 2 }}
      containers:
        - name: kafka
          image: {{ $trial.kafka.image | quote }}
          # The image writes its configuration at the start, as its own user.
          securityContext:
            runAsUser: 1000
            runAsGroup: 1000
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          env:
            - {name: KAFKA_NODE_ID, value: "1"}
            - {name: KAFKA_PROCESS_ROLES, value: "broker,controller"}
            - {name: KAFKA_LISTENERS, value: "PLAINTEXT://:9092,CONTROLLER://localhost:9093"}
            - {name: KAFKA_ADVERTISED_LISTENERS, value: "PLAINTEXT://{{ include "watcher.name" . }}-kafka:9092"}
            - {name: KAFKA_CONTROLLER_LISTENER_NAMES, value: CONTROLLER}
            - {name: KAFKA_CONTROLLER_QUORUM_VOTERS, value: "1@localhost:9093"}
            - {name: KAFKA_NUM_PARTITIONS, value: "6"}
            - {name: KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR, value: "1"}
            - {name: KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS, value: "0"}
            - {name: KAFKA_HEAP_OPTS, value: -Xmx512m}
          ports:
            - {name: kafka, containerPort: 9092}
          readinessProbe:
            tcpSocket: {port: kafka}
            periodSeconds: 2
          resources:
            requests: {cpu: 250m, memory: 768Mi}
            limits: {memory: 1Gi}
{{ include "watcher.service" (list . "kafka" "kafka" 9092) }}
{{- end }}
{{- if $trial.worker.enabled }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "watcher.metadata" (list . "worker") | nindent 2 }}
spec:
  {{- include "watcher.workload" (list . "worker" dict) | nindent 2 }}
      containers:
        - name: worker
          {{- include "watcher.container" (list . (include "watcher.image" (list . "watcher-worker"))) | nindent 10 }}
          env: {{- include "watcher.redisVariable" (list . "WORKER_REDIS") | nindent 12 }}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 128Mi}
{{- end }}
