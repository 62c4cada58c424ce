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

  - name: nothing fires while all is well, or quiet
    interval: 1m
    input_series:
      - {series: 'warmline_verdict{instance="a", kind="all_well", severity="ok"}', values: 1x30}
      - {series: 'warmline_verdict{instance="b", kind="no_traffic", severity="notice"}', values: 1x30}
      - {series: 'warmline_client_responses_total{instance="a", class="4xx"}', values: 0+100x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m}
