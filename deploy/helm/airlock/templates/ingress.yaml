{{- $ingress := .Values.ingress }}
{{- if $ingress.enabled }}
{{- $host := (urlParse .Values.publicUrl).hostname }}
{{- if regexMatch "^(localhost|[0-9.]+)$" $host }}
  {{- fail "an ingress needs a publicUrl with a domain name, such as https://sandboxes.example.com" }}
{{- end }}
{{- $hosts := list $host (print "*." $host) }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "airlock.metadata" (list . "" "control") | nindent 2 }}
  annotations: {{ toJson $ingress.annotations }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $ingress.tls.secret }}
  tls:
    - {secretName: {{ quote . }}, hosts: {{ toJson $hosts }}}
  {{- end }}
  rules:
    {{- range $hosts }}
    - host: {{ quote . }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: {service: {name: {{ include "airlock.name" $ }}, port: {name: http}}}
    {{- end }}
{{- end }}
