apiVersion: v2
name: warmline
description: A reverse proxy and load balancer that runs an nginx.conf unchanged
type: application
version: 0.1.0
appVersion: 0.1.0
# The preStop sleep action.
kubeVersion: ">=1.30.0-0"
