image:
  # Build the Dockerfile, and push it where your cluster can pull it.
  repository: warmline
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Without autoscaling. Each replica has its own pools, limits and cache.
replicas: 2

# The application, for the default `http` below.
backend:
  # A headless Service (clusterIP: None) in the release's namespace, or a full name with dots.
  service: app
  port: 8080

clusterDomain: cluster.local
# The cluster's DNS server, as nginx's `resolver` takes it. The default is kube-dns in kube-system.
resolver: ""

ports:
  http: 8080
  # For the probes and the metrics. Only the metrics Service exposes it.
  admin: 8081

# Listens on IPv6 as well as IPv4. Turn it off only for nodes whose kernel has no IPv6 at all.
ipv6: true

# The content of the http block, as a Helm template. A change reaches running pods, which reload in place.
http: |
  map $http_upgrade $connection_upgrade {
      default upgrade;
      ''      '';
  }

  upstream app {
      zone app 64k;
      server {{ include "warmline.backend" . }} resolve;
  }

  server {
      listen {{ .Values.ports.http }};
      {{- if .Values.ipv6 }}
      listen [::]:{{ .Values.ports.http }};
      {{- end }}

      location / {
          proxy_pass http://app;
          proxy_set_header Host $host;
          proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
          proxy_set_header X-Forwarded-Proto $scheme;
          proxy_set_header Upgrade $http_upgrade;
          proxy_set_header Connection $connection_upgrade;
      }
  }

# Further files for `include`, by name. The image has /etc/warmline/mime.types, fastcgi_params and their kin.
files: {}
workerConnections: 16384

termination:
  # How long a pod still accepts clients, while the cluster learns that it is leaving.
  delaySeconds: 5
  # How long its requests and tunnels then get.
  drainSeconds: 25

service:
  type: ClusterIP
  port: 80
  # The default gives the Service an address of each family that the cluster has.
  ipFamilyPolicy: PreferDualStack
  annotations: {}

# `worker_processes auto` follows limits.cpu, if that is set.
resources:
  requests: {cpu: 100m, memory: 64Mi}

disruptionBudget:
  enabled: true
  maxUnavailable: 1

autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  targetCPUUtilizationPercentage: 70

metrics:
  # Serves warmline_status on the admin port, to whoever can reach the pods.
  enabled: false
  # Needs the Prometheus operator.
  serviceMonitor: false

# For certificates, say. A renewed one is reloaded too.
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
