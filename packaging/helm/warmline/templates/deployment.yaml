apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "warmline.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "warmline.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "warmline.labels" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: {{ add .Values.termination.delaySeconds .Values.termination.drainSeconds }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: warmline
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [-p, /var/lib/warmline, -c, /etc/warmline/live/nginx.conf, -e, stderr]
          ports:
            - {name: http, containerPort: {{ .Values.ports.http }}}
            - {name: admin, containerPort: {{ .Values.ports.admin }}}
          readinessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
          # The image's stop signal, QUIT, follows the sleep.
          lifecycle:
            preStop:
              sleep: {seconds: {{ .Values.termination.delaySeconds }}}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/warmline/live, readOnly: true}
            - {name: state, mountPath: /var/lib/warmline}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "warmline.name" . }}}
        - name: state
          emptyDir: {}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
