# Example alerts for Prometheus. "warmline status" gives the evidence and the fix for each verdict.
groups:
  - name: warmline
    rules:
      - alert: WarmlineCritical
        expr: warmline_verdict{severity="critical"}
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }}: {{ $labels.kind }} {{ $labels.upstream }}"
          description: Requests fail, or soon will. Run "warmline status" there.

      # A reload clears the verdicts until there is new evidence, hence the look back.
      - alert: WarmlineAdvice
        expr: max_over_time(warmline_verdict{severity="warning"}[2m])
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
        expr: max by (instance, upstream, server) (warmline_upstream_server_state{state=~"failed|unhealthy"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: {{ $labels.server }} of {{ $labels.upstream }} gets no requests"

      - alert: WarmlineServerErrors
        expr: |
          sum by (instance) (rate(warmline_client_responses_total{class="5xx"}[5m]))
            / sum by (instance) (rate(warmline_client_responses_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }}: {{ $value | humanizePercentage }} of responses are 5xx"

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
