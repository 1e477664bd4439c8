apiVersion: v1
kind: Service
metadata:
  {{- include "cleave.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "cleave.selector" . | nindent 4 }}
  ports:
    - {name: https, port: {{ .Values.service.port }}, targetPort: https}
  # A replica holds its devices' layers and shares, so a device should come back to the same one.
  sessionAffinity: ClientIP
  sessionAffinityConfig:
    clientIP: {timeoutSeconds: {{ .Values.service.affinitySeconds }}}
  {{- if ne .Values.service.type "ClusterIP" }}
  # No second hop between nodes, and the device's address is kept.
  externalTrafficPolicy: Local
  {{- end }}
