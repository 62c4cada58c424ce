{{- if .Values.metrics.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "warmline.name" . }}-metrics
  labels:
    {{- include "warmline.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
  annotations:
    prometheus.io/scrape: "true"
    prometheus.io/path: /metrics
spec:
  clusterIP: None
  selector:
    {{- include "warmline.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.ports.admin }}, targetPort: admin}
{{- if .Values.metrics.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "warmline.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "warmline.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - {port: metrics, path: /metrics}
{{- end }}
{{- end }}
