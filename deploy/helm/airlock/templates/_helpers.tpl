{{/* Short enough for every suffix, and for those that Kubernetes adds to a Job's. */}}
{{- define "airlock.name" -}}
{{- $name := contains "airlock" .Release.Name | ternary .Release.Name (print .Release.Name "-airlock") -}}
{{- $name | replace "." "-" | trunc 48 | trimSuffix "-" -}}
{{- end -}}

{{/* These two take (list $ COMPONENT). */}}
{{- define "airlock.selector" -}}
app.kubernetes.io/name: airlock
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "airlock.labels" -}}
{{ include "airlock.selector" . }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end -}}

{{/* Takes (list $ SUFFIX COMPONENT). */}}
{{- define "airlock.metadata" -}}
name: {{ include "airlock.name" (first .) }}{{ index . 1 }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "airlock.labels" (list (first .) (last .)) | nindent 2 }}
{{- end -}}

{{- define "airlock.masterKeySecret" -}}
{{ .Values.masterKey.secret | default (print (include "airlock.name" .) "-master-key") }}
{{- end -}}

{{- define "airlock.apiKeySecret" -}}
{{ .Values.apiKey.secret | default (print (include "airlock.name" .) "-api-key") }}
{{- end -}}

{{- define "airlock.image" -}}
image: {{ .Values.image | quote }}
imagePullPolicy: {{ .Values.imagePullPolicy }}
{{- end -}}

{{/* What all pods have. Takes (list $ VALUES), with the values of control or of node. */}}
{{- define "airlock.pod" -}}
{{- $values := last . -}}
# Variables such as AIRLOCK_CONTROL would be taken for options.
enableServiceLinks: false
nodeSelector:
  {{- merge (dict "kubernetes.io/os" "linux" "kubernetes.io/arch" "amd64") $values.nodeSelector | toYaml | nindent 2 }}
{{- with $values.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- with $values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- with (first .).Values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end -}}

{{- define "airlock.unprivileged" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65534
  runAsGroup: 65534
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end -}}

{{/* What outlives a node's pod is kept in these. The paths are the machine's own, as its jails record them. */}}
{{- define "airlock.machineMounts" -}}
- {name: data, mountPath: {{ quote .Values.node.dataDir }}}
- {name: run, mountPath: /run/airlock}
- {name: cgroups, mountPath: /sys/fs/cgroup}
{{- end -}}

{{- define "airlock.machineVolumes" -}}
- {name: data, hostPath: {path: {{ quote .Values.node.dataDir }}, type: DirectoryOrCreate}}
- {name: run, hostPath: {path: /run/airlock, type: DirectoryOrCreate}}
- {name: cgroups, hostPath: {path: /sys/fs/cgroup, type: Directory}}
{{- end -}}

{{/* A map of options, as arguments. Kubernetes would expand a $(NAME) in them. */}}
{{- define "airlock.options" -}}
{{- $owned := list "advertise" "api-key-file" "bucket" "cluster-listen" "control" "data-dir" "database" "health-listen"
      "host-cgroups" "listen" "master-key" "node-name" "on-exit" "public-url" "role" "s3-endpoint" "s3-region" -}}
{{- range $name, $given := . }}
  {{- if has $name $owned }}
    {{- fail (printf "the chart sets the option %s itself; take it out of options" $name) }}
  {{- end }}
  {{- if hasPrefix "tls" $name }}
    {{- fail (printf "the option %s would break the chart's probes; end TLS at the ingress" $name) }}
  {{- end }}
  {{- range kindIs "slice" $given | ternary $given (list $given) }}
    {{- if not (kindIs "bool" .) }}
- {{ printf "--%s=%s" $name (kindIs "string" . | ternary . (toJson .)) | replace "$" "$$" | toJson }}
    {{- else if . }}
- --{{ $name }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end -}}
