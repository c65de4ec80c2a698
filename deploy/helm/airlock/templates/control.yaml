{{- $name := include "airlock.name" . }}
{{- $control := .Values.control }}
{{- $database := .Values.database }}
# There is no Job for migrations: each replica migrates the database as it starts, under a lock.
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "airlock.metadata" (list . "-control" "control") | nindent 2 }}
spec:
  replicas: {{ $control.replicas }}
  selector:
    matchLabels:
      {{- include "airlock.selector" (list . "control") | nindent 6 }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels:
        {{- include "airlock.labels" (list . "control") | nindent 8 }}
      annotations: {{ toJson $control.podAnnotations }}
    spec:
      {{- include "airlock.pod" (list . $control) | nindent 6 }}
      serviceAccountName: {{ $name }}-control
      automountServiceAccountToken: false
      securityContext: {fsGroup: 65534}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "airlock.selector" (list $ "control") | nindent 14 }}
        {{- end }}
      containers:
        - name: airlock
          {{- include "airlock.image" . | nindent 10 }}
          command: [airlock, serve, --role=control]
          args:
            - --listen=0.0.0.0:8080
            - --cluster-listen=0.0.0.0:8081
            - --advertise=$(POD_IP):8081
            - {{ print "--public-url=" (trimSuffix "/" .Values.publicUrl) | quote }}
            - {{ print "--database=" $database.url | quote }}
            - --master-key=/etc/airlock-keys/master-key
            - --api-key-file=/etc/airlock-keys/api-key
            - --data-dir=/scratch/airlock
            {{- include "airlock.options" $control.options | indent 12 }}
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: TMPDIR, value: /scratch}
            {{- with $database.password.secret }}
            - name: PGPASSWORD
              valueFrom: {secretKeyRef: {name: {{ quote . }}, key: {{ quote $database.password.key }}}}
            {{- end }}
            {{- if $database.ca.configMap }}
            - {name: PGSSLROOTCERT, value: /etc/airlock-database/{{ $database.ca.key }}}
            {{- end }}
            {{- range $control.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: cluster, containerPort: 8081}
          # Ten minutes, for a migration.
          startupProbe: {httpGet: {path: /health/live, port: http}, periodSeconds: 2, failureThreshold: 300}
          livenessProbe: {httpGet: {path: /health/live, port: http}, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /health/ready, port: http}, periodSeconds: 2, timeoutSeconds: 5}
          lifecycle:
            # Proxies go on sending requests here for a moment after the pod has left the Service.
            preStop: {exec: {command: [sleep, "5"]}}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson $control.resources }}
          {{- include "airlock.unprivileged" . | nindent 10 }}
          volumeMounts:
            - {name: keys, mountPath: /etc/airlock-keys, readOnly: true}
            - {name: scratch, mountPath: /scratch}
            {{- if $database.ca.configMap }}
            - {name: database, mountPath: /etc/airlock-database, readOnly: true}
            {{- end }}
      volumes:
        - name: keys
          projected:
            defaultMode: 288 # 0440
            sources:
              - secret:
                  name: {{ include "airlock.masterKeySecret" . | quote }}
                  items: [{key: {{ quote .Values.masterKey.key }}, path: master-key}]
              - secret:
                  name: {{ include "airlock.apiKeySecret" . | quote }}
                  items: [{key: {{ quote .Values.apiKey.key }}, path: api-key}]
        - {name: scratch, emptyDir: {sizeLimit: {{ $control.scratchSize }}}}
        {{- with $database.ca.configMap }}
        - {name: database, configMap: {name: {{ quote . }}}}
        {{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "airlock.metadata" (list . "-control" "control") | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "airlock.metadata" (list . "-control" "control") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "airlock.selector" (list . "control") | nindent 6 }}
