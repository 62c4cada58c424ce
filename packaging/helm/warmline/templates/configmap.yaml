apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "warmline.metadata" . | nindent 2 }}
data:
  nginx.conf: |
    daemon off;
    worker_processes auto;
    error_log stderr warn;
    warmline_watch 2s;

    events {
        worker_connections {{ int .Values.workerConnections }};
    }

    http {
        access_log /dev/stdout;
        resolver {{ .Values.resolver | default (printf "kube-dns.kube-system.svc.%s" .Values.clusterDomain) }} valid=5s;
        # A stopping pod waits this long for a request that may be on its way.
        keepalive_min_timeout 1s;

        server {
            listen {{ .Values.ports.admin }};
            {{- if .Values.ipv6 }}
            listen [::]:{{ .Values.ports.admin }};
            {{- end }}
            access_log off;

            location = /healthz {
                return 204;
            }
            location / {
                {{ ternary "warmline_status;" "return 404;" .Values.metrics.enabled }}
            }
        }

        {{- tpl .Values.http . | trim | nindent 8 }}
    }
  {{- range $name, $text := .Values.files }}
  {{ $name | quote }}: {{ $text | quote }}
  {{- end }}
