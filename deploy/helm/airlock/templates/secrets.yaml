{{- range $which := list "master" "api" }}
{{- $given := get $.Values (print $which "Key") }}
{{- if not $given.secret }}
{{- $name := include (printf "airlock.%sKeySecret" $which) $ }}
{{- $fresh := print (eq $which "api" | ternary "alk_" "") (randBytes 32 | sha256sum) | b64enc }}
{{- $kept := (lookup "v1" "Secret" $.Release.Namespace $name).data }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "airlock.metadata" (list $ (printf "-%s-key" $which) "keys") | nindent 2 }}
  annotations: {helm.sh/resource-policy: keep}
{{- if eq $which "master" }}
# A tool that renders the chart without the cluster makes a new key each time. That must not replace this one.
immutable: true
{{- end }}
data: {{ $kept | default (dict $given.key $fresh) | toJson }}
{{- end }}
{{- end }}
