{{- /*
Two tasks run on every machine: `pull` before an upgrade, and `halt` after an uninstall. Each is a DaemonSet that
is ready when it is done. Helm waits for no DaemonSet of a hook's, so a Job does, which may read that one object.
*/}}
{{- $tasks := dict "halt" "post-delete" }}
{{- if .Values.node.pullAhead }}
  {{- $_ := set $tasks "pull" "pre-upgrade,pre-rollback" }}
{{- end }}

{{- define "airlock.hook" -}}
{{ include "airlock.metadata" (list .root (print "-" .task) .task) }}
annotations:
  helm.sh/hook: {{ .events }}
  helm.sh/hook-weight: {{ quote .weight }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
  helm.sh/hook-output-log-policy: hook-failed
{{- end }}

{{- range $task, $events := $tasks }}
{{- $name := print (include "airlock.name" $) "-" $task }}
{{- $hook := dict "root" $ "task" $task "events" $events "weight" 0 }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "airlock.hook" $hook | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "airlock.selector" (list $ $task) | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "airlock.labels" (list $ $task) | nindent 8 }}
    spec:
      {{- include "airlock.pod" (list $ $.Values.node) | nindent 6 }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 1
      containers:
        - name: done
          {{- include "airlock.image" $ | nindent 10 }}
          command: [sleep, infinity]
          {{- include "airlock.unprivileged" $ | nindent 10 }}
      {{- if eq $task "halt" }}
      hostPID: true
      initContainers:
        - name: halt
          {{- include "airlock.image" $ | nindent 10 }}
          # It refuses for as long as the node's server has not ended.
          command: [sh, -c, 'until airlock halt; do sleep 1; done']
          env:
            - {name: AIRLOCK_DATA_DIR, value: {{ quote $.Values.node.dataDir }}}
          securityContext: {privileged: true}
          volumeMounts:
            {{- include "airlock.machineMounts" $ | nindent 12 }}
      volumes:
        {{- include "airlock.machineVolumes" $ | nindent 8 }}
      {{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "airlock.hook" $hook | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "airlock.hook" $hook | nindent 2 }}
rules:
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [{{ $name }}], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "airlock.hook" (set $hook "weight" 1) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "airlock.hook" (set $hook "weight" 2) | nindent 2 }}
spec:
  backoffLimit: 3
  template:
    metadata:
      labels:
        {{- include "airlock.labels" (list $ (print "await-" $task)) | nindent 8 }}
    spec:
      {{- include "airlock.pod" (list $ $.Values.control) | nindent 6 }}
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      terminationGracePeriodSeconds: 1
      containers:
        - name: await
          {{- include "airlock.image" $ | nindent 10 }}
          command: [await-daemonset, {{ $name }}]
          {{- include "airlock.unprivileged" $ | nindent 10 }}
{{- end }}
