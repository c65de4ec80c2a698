{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
{{- $replicas := dict "podSelector" (dict "matchLabels" (include "airlock.selector" (list . "control") | fromYaml)) }}
{{- $machines := list }}
{{- range $policy.machines }}
  {{- $machines = append $machines (dict "ipBlock" (dict "cidr" .)) }}
{{- end }}
{{- $databasePorts := list }}
{{- range index (splitList "/" .Values.database.url) 2 | splitList "@" | last | splitList "," }}
  {{- $port := regexFind ":[0-9]+$" . | trimPrefix ":" | default "5432" | atoi }}
  {{- $databasePorts = append $databasePorts (dict "port" $port) }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "airlock.metadata" (list . "-control" "control") | nindent 2 }}
spec:
  podSelector: {{ toJson $replicas.podSelector }}
  policyTypes: [Ingress, Egress]
  # A rule without peers is for any. No selector matches a pod that has its machine's network.
  ingress:
    - ports: [{port: 8080}]
      {{- with $policy.clients }}
      from: {{ toJson . }}
      {{- end }}
    - ports: [{port: 8081}]
      {{- with $machines }}
      from: {{ append . $replicas | toJson }}
      {{- end }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - ports: {{ uniq $databasePorts | toJson }}
    - ports: [{port: 8081}]
      to: [{{ toJson $replicas }}]
    - ports: [{port: {{ .Values.node.port }}}]
      {{- with $machines }}
      to: {{ toJson . }}
      {{- end }}
    {{- range $policy.egress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
