{{- $service := .Values.service }}
apiVersion: v1
kind: Service
metadata:
  {{- include "airlock.metadata" (list . "" "control") | nindent 2 }}
  annotations: {{ toJson $service.annotations }}
spec:
  type: {{ $service.type }}
  selector:
    {{- include "airlock.selector" (list . "control") | nindent 4 }}
  ports:
    - name: http
      port: {{ $service.port }}
      targetPort: http
      {{- if $service.nodePort }}
      nodePort: {{ $service.nodePort }}
      {{- end }}
---
# Each replica's address, for nodes. They must find one that is not ready too, to keep their leases.
apiVersion: v1
kind: Service
metadata:
  {{- include "airlock.metadata" (list . "-replicas" "control") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "airlock.selector" (list . "control") | nindent 4 }}
  ports:
    - {name: cluster, port: 8081, targetPort: cluster}
