{{- define "cleave.name" -}}
{{ ternary .Release.Name (printf "%s-cleave" .Release.Name) (contains "cleave" .Release.Name) }}
{{- end }}

{{- define "cleave.selector" -}}
app.kubernetes.io/name: cleave
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "cleave.metadata" -}}
name: {{ include "cleave.name" . }}
labels:
  {{- include "cleave.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
