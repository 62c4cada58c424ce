# Example alerts for Prometheus. Most follow warmline's verdicts, so "warmline status" gives their evidence and fix.
groups:
  - name: warmline
    rules:
      # The look back bridges a worker's restart, and an outage that comes and goes.
      - alert: WarmlineCritical
        expr: max_over_time(warmline_verdict{severity="critical"}[30s])
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }}: {{ $labels.kind }} {{ or $labels.site $labels.upstream }}"
          description: Many requests are not served. Run "warmline status" there.

      - alert: WarmlineDown
        expr: up == 0 and on (job, instance) max_over_time(warmline_build_info[1d])
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      - alert: WarmlineServerErrors
        expr: max by (instance) (max_over_time(warmline_verdict{kind=~"requests_failing|route_failing"}[2m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: some requests are not served"

      - alert: WarmlineSiteErrors
        expr: |
          (sum by (instance, site) (rate(warmline_route_outcomes_total{outcome=~"error|cut"}[5m])) > 0.05)
            / sum by (instance, site) (rate(warmline_route_outcomes_total[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: {{ $value | humanizePercentage }} of requests to {{ $labels.site }} fail"

      - alert: WarmlineLimitRefuses
        expr: max_over_time(warmline_verdict{kind="limit_refusing", severity="warning"}[2m])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }}: a limit refuses most requests to {{ or $labels.site "several sites" }}'

      - alert: WarmlineCacheCannotWrite
        expr: sum by (instance) (rate(warmline_route_cache_write_failures_total[5m])) > 0
        for: 6m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: a cache cannot write; its disk may be full"

      # The verdict allows for certificates that live only a few days.
      - alert: WarmlineCertificateExpires
        expr: |
          warmline_certificate_expiry_time_seconds - time() < 10 * 86400
            and on (instance) warmline_verdict{kind="certificate_expiring"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: the certificate for {{ $labels.subject }} expires in {{ $value | humanizeDuration }}"

      - alert: WarmlineHandshakesFail
        expr: |
          (sum by (instance, site) (rate(warmline_site_tls_handshakes_total{result="failed"}[5m])) > 1)
            / sum by (instance, site) (rate(warmline_site_tls_handshakes_total[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: most TLS handshakes with {{ $labels.site }} fail"

      - alert: WarmlineMemoryLow
        expr: warmline_resident_memory_bytes > 0.95 * (warmline_memory_limit_bytes > 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: the worker is at its limit of memory"

      - alert: WarmlineNeedsAttention
        expr: warmline_verdict{kind=~"reload_refused|supervisor_gone|worker_crashed", severity="warning"}
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: {{ $labels.kind }}"

      # A reload clears the verdicts until there is new evidence, hence the look back.
      - alert: WarmlineAdvice
        expr: |
          max_over_time(warmline_verdict{severity="warning",
            kind!~"requests_failing|route_failing|limit_refusing|cache_failing|certificate_expiring",
            kind!~"reload_refused|supervisor_gone|worker_crashed"}[2m])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: {{ $labels.kind }} {{ or $labels.upstream $labels.site }}"
          description: Something should be changed. "warmline status" names it.

      - alert: WarmlineLowReuse
        expr: |
          sum by (instance, upstream) (rate(warmline_upstream_reused_requests_total[5m]))
            / (sum by (instance, upstream) (rate(warmline_upstream_requests_total[5m])) > 10) < 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: only {{ $value | humanizePercentage }} of requests to {{ $labels.upstream }} reuse a connection"

      - alert: WarmlineServerOut
        expr: max by (instance, upstream, server) (warmline_upstream_server_state{state=~"failing|failed|unhealthy"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: {{ $labels.server }} of {{ $labels.upstream }} serves no requests"

      - alert: WarmlinePortsLow
        expr: warmline_destination_free_ports / warmline_destination_max_ports < 0.25
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: {{ $value | humanizePercentage }} of local ports towards {{ $labels.server }} are free"

      - alert: WarmlineWorkerRestarts
        expr: changes(warmline_start_time_seconds[15m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: the worker keeps restarting; see the error log"
