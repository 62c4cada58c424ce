{{- define "warmline.name" -}}
{{ ternary .Release.Name (printf "%s-warmline" .Release.Name) (contains "warmline" .Release.Name) | trunc 55 | trimSuffix "-" }}
{{- end }}

{{- define "warmline.selector" -}}
app.kubernetes.io/name: warmline
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "warmline.labels" -}}
{{ include "warmline.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "warmline.metadata" -}}
name: {{ include "warmline.name" . }}
labels:
  {{- include "warmline.labels" . | nindent 2 }}
{{- end }}

{{/* The resolver has no search list, so the name must be whole. */}}
{{- define "warmline.backend" -}}
{{- $service := .Values.backend.service -}}
{{ ternary $service (printf "%s.%s.svc.%s" $service .Release.Namespace .Values.clusterDomain) (contains "." $service) }}:{{ .Values.backend.port }}
{{- end }}
