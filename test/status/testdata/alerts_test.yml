rule_files: [../../../packaging/monitoring/alerts.yml]
evaluation_interval: 15s
tests:
  - name: an outage pages after a minute, even if a scrape misses it, and the alert ends with it
    interval: 15s
    input_series:
      - series: warmline_verdict{instance="a", kind="requests_failing", severity="critical"}
        values: 1 1 stale 1 1 1 1 stale
    alert_rule_test:
      - {eval_time: 45s, alertname: WarmlineCritical}
      - eval_time: 75s
        alertname: WarmlineCritical
        exp_alerts:
          - exp_labels: {instance: a, kind: requests_failing, severity: critical}
            exp_annotations: {summary: "a: requests_failing ", description: Many requests are not served. Run "warmline status" there.}
      - {eval_time: 3m, alertname: WarmlineCritical}

  - name: a few failures warn once, and page nobody
    interval: 1m
    input_series:
      - series: warmline_verdict{instance="a", kind="requests_failing", severity="warning"}
        values: 1x20
    alert_rule_test:
      - eval_time: 6m
        alertname: WarmlineServerErrors
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "a: some requests are not served"}
      - {eval_time: 20m, alertname: WarmlineCritical}
      - {eval_time: 20m, alertname: WarmlineAdvice}

  - name: a refused reload, a crash and a lost supervisor
    interval: 1m
    input_series:
      - {series: 'warmline_verdict{instance="a", kind="reload_refused", severity="warning"}', values: 1x5}
      - {series: 'warmline_verdict{instance="b", kind="worker_crashed", severity="warning"}', values: 1x5}
      - {series: 'warmline_verdict{instance="c", kind="supervisor_gone", severity="warning"}', values: 1x5}
    alert_rule_test:
      - eval_time: 2m
        alertname: WarmlineNeedsAttention
        exp_alerts:
          - {exp_labels: {instance: a, kind: reload_refused, severity: warning}, exp_annotations: {summary: "a: reload_refused"}}
          - {exp_labels: {instance: b, kind: worker_crashed, severity: warning}, exp_annotations: {summary: "b: worker_crashed"}}
          - {exp_labels: {instance: c, kind: supervisor_gone, severity: warning}, exp_annotations: {summary: "c: supervisor_gone"}}

  - name: a server that goes between failing and failed is out all the while
    interval: 1m
    input_series:
      - {series: 'warmline_upstream_server_state{instance="a", upstream="app", server="s", state="failing"}', values: 1 0 1 0 1 0 1}
      - {series: 'warmline_upstream_server_state{instance="a", upstream="app", server="s", state="failed"}', values: 0 1 0 1 0 1 0}
    alert_rule_test:
      - eval_time: 6m
        alertname: WarmlineServerOut
        exp_alerts:
          - exp_labels: {instance: a, upstream: app, server: s, severity: warning}
            exp_annotations: {summary: "a: s of app serves no requests"}

  - name: only a warmline that is down counts as one
    interval: 1m
    input_series:
      - {series: 'warmline_build_info{job="proxies", instance="a", version="1"}', values: 1 stale}
      - {series: 'up{job="proxies", instance="a"}', values: 1 0x20}
      - {series: 'up{job="databases", instance="b"}', values: 1 0x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: WarmlineDown
        exp_alerts:
          - exp_labels: {job: proxies, instance: a, severity: critical}
            exp_annotations: {summary: a does not answer}

  - name: of two sites, the one that fails is named
    interval: 1m
    input_series:
      - {series: 'warmline_route_outcomes_total{instance="a", site="shop", route="/api/", outcome="error"}', values: 0+60x20}
      - {series: 'warmline_route_outcomes_total{instance="a", site="shop", route="/", outcome="served"}', values: 0+540x20}
      - {series: 'warmline_route_outcomes_total{instance="a", site="blog", route="/", outcome="error"}', values: 0+6x20}
      - {series: 'warmline_route_outcomes_total{instance="a", site="blog", route="/", outcome="served"}', values: 0+6000x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: WarmlineSiteErrors
        exp_alerts:
          - {exp_labels: {instance: a, site: shop, severity: warning}, exp_annotations: {summary: "a: 10% of requests to shop fail"}}

  - name: a limit, a full disk, a certificate, handshakes and memory each have one alert
    interval: 1m
    input_series:
      - {series: 'warmline_verdict{instance="a", kind="limit_refusing", severity="warning", site="shop"}', values: 1x30}
      - {series: 'warmline_verdict{instance="a", kind="cache_failing", severity="warning", site="shop"}', values: 1x30}
      - {series: 'warmline_route_cache_write_failures_total{instance="a", site="shop", route="/"}', values: 0+5x30}
      - {series: 'warmline_verdict{instance="a", kind="certificate_expiring", severity="warning", site="shop"}', values: 1x30}
      - {series: 'warmline_certificate_expiry_time_seconds{instance="a", subject="shop"}', values: 606000x30}
      - {series: 'warmline_certificate_expiry_time_seconds{instance="a", subject="blog"}', values: 6000000x30}
      - {series: 'warmline_site_tls_handshakes_total{instance="a", site="shop", result="failed"}', values: 0+600x30}
      - {series: 'warmline_site_tls_handshakes_total{instance="a", site="shop", result="full"}', values: 0+60x30}
      - {series: 'warmline_resident_memory_bytes{instance="a"}', values: 99x30}
      - {series: 'warmline_memory_limit_bytes{instance="a"}', values: 100x30}
      - {series: 'warmline_resident_memory_bytes{instance="unlimited"}', values: 99x30}
      - {series: 'warmline_memory_limit_bytes{instance="unlimited"}', values: 0x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: WarmlineLimitRefuses
        exp_alerts:
          - exp_labels: {instance: a, kind: limit_refusing, site: shop, severity: warning}
            exp_annotations: {summary: "a: a limit refuses most requests to shop"}
      - eval_time: 20m
        alertname: WarmlineCacheCannotWrite
        exp_alerts:
          - {exp_labels: {instance: a, severity: warning}, exp_annotations: {summary: "a: a cache cannot write; its disk may be full"}}
      - eval_time: 20m
        alertname: WarmlineCertificateExpires
        exp_alerts:
          - exp_labels: {instance: a, subject: shop, severity: warning}
            exp_annotations: {summary: "a: the certificate for shop expires in 7d 0h 0m 0s"}
      - eval_time: 20m
        alertname: WarmlineHandshakesFail
        exp_alerts:
          - {exp_labels: {instance: a, site: shop, severity: warning}, exp_annotations: {summary: "a: most TLS handshakes with shop fail"}}
      - eval_time: 20m
        alertname: WarmlineMemoryLow
        exp_alerts:
          - {exp_labels: {instance: a, severity: warning}, exp_annotations: {summary: "a: the worker is at its limit of memory"}}
      - {eval_time: 20m, alertname: WarmlineAdvice}

  - name: nothing fires while all is well, or quiet
    interval: 1m
    input_series:
      - {series: 'warmline_verdict{instance="a", kind="all_well", severity="ok"}', values: 1x30}
      - {series: 'warmline_verdict{instance="b", kind="no_traffic", severity="notice"}', values: 1x30}
      - {series: 'warmline_client_responses_total{instance="a", class="4xx"}', values: 0+100x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m}
