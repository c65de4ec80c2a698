{{- $name := include "airlock.name" . }}
{{- $node := .Values.node }}
{{- $bucket := .Values.bucket }}
{{- if eq (int $node.port) (int $node.healthPort) }}
  {{- fail "node.port and node.healthPort must differ" }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "airlock.metadata" (list . "-node" "node") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "airlock.selector" (list . "node") | nindent 6 }}
  updateStrategy:
    # A data directory has one server at a time.
    rollingUpdate: {maxSurge: 0, maxUnavailable: {{ toJson $node.maxUnavailable }}}
  template:
    metadata:
      labels:
        {{- include "airlock.labels" (list . "node") | nindent 8 }}
      annotations: {{ toJson $node.podAnnotations }}
    spec:
      {{- include "airlock.pod" (list . $node) | nindent 6 }}
      serviceAccountName: {{ $name }}-node
      automountServiceAccountToken: false
      # VMs, their gateways and the watchdog outlive the pod, so they cannot be in its namespaces.
      hostPID: true
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      # The time without a server counts against the node's lease.
      terminationGracePeriodSeconds: 15
      containers:
        - name: airlock
          {{- include "airlock.image" . | nindent 10 }}
          command: [airlock-node]
          args:
            - --data-dir={{ $node.dataDir }}
            - --host-cgroups
            - --node-name=$(NODE_NAME)
            - --control={{ $name }}-replicas.{{ .Release.Namespace }}.svc:8081
            - --cluster-listen=$(HOST_IP):{{ $node.port }}
            - --advertise=$(HOST_IP):{{ $node.port }}
            - --health-listen=127.0.0.1:{{ $node.healthPort }}
            - --master-key=/etc/airlock-keys/master-key
            {{- $fixed := dict "bucket" $bucket.url "s3-endpoint" $bucket.endpoint "s3-region" $bucket.region }}
            {{- range $option, $value := $fixed }}
            {{- if $value }}
            - {{ printf "--%s=%s" $option $value | quote }}
            {{- end }}
            {{- end }}
            {{- include "airlock.options" $node.options | indent 12 }}
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            {{- if $bucket.credentials.secret }}
            {{- range list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" }}
            - {name: {{ . }}, valueFrom: {secretKeyRef: {name: {{ quote $bucket.credentials.secret }}, key: {{ . }}}}}
            {{- end }}
            {{- end }}
            {{- range $node.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: cluster, containerPort: {{ $node.port }}}
          {{- $health := printf "host: 127.0.0.1, port: %d" (int $node.healthPort) }}
          # Half an hour, as the cluster's first node makes the guests' images.
          startupProbe: {httpGet: { {{- $health }}, path: /health/live}, periodSeconds: 2, failureThreshold: 900}
          livenessProbe: {httpGet: { {{- $health }}, path: /health/live}, timeoutSeconds: 5, failureThreshold: 3}
          readinessProbe: {httpGet: { {{- $health }}, path: /health/ready}, periodSeconds: 2, timeoutSeconds: 5}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson $node.resources }}
          # The image's user is root. With runAsUser, the kubelet would let only root read a web identity's
          # token, which the server reads after it has dropped its privileges.
          securityContext: {privileged: true}
          volumeMounts:
            {{- include "airlock.machineMounts" . | nindent 12 }}
            - {name: keys, mountPath: /etc/airlock-keys, readOnly: true}
            - {name: resolvers, mountPath: /etc/host-resolv.conf, readOnly: true}
            {{- range $node.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- include "airlock.machineVolumes" . | nindent 8 }}
        - name: keys
          secret:
            secretName: {{ include "airlock.masterKeySecret" . | quote }}
            defaultMode: 256 # 0400
            items: [{key: {{ quote .Values.masterKey.key }}, path: master-key}]
        - {name: resolvers, hostPath: {path: /etc/resolv.conf, type: File}}
        {{- range $node.volumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "airlock.metadata" (list . "-node" "node") | nindent 2 }}
  annotations: {{ toJson $node.serviceAccount.annotations }}
automountServiceAccountToken: false
