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
          summary: "{{ $labels.instance }}: {{ $labels.kind }} {{ $labels.upstream }}"
          description: Many requests are not served. Run "warmline status" there.

      - alert: WarmlineDown
        expr: up == 0 and on (job, instance) max_over_time(warmline_build_info[1d])
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      - alert: WarmlineServerErrors
        expr: max by (instance) (max_over_time(warmline_verdict{kind="requests_failing"}[2m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: some requests are not served"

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
            kind!~"requests_failing|reload_refused|supervisor_gone|worker_crashed"}[2m])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: {{ $labels.kind }} {{ $labels.upstream }}"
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
