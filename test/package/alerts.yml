# Tests of monitoring/retention-alerts.yml, for "promtool test rules".  A value stands for five minutes.
rule_files: [retention-alerts.yml]
evaluation_interval: 5m

tests:
  - name: only a policy that stays unhealthy for half an hour alerts
    interval: 5m
    input_series:
      - {series: 'pg_retention_unhealthy{datname="shop", policy="failing"}', values: 0 1x20}
      - {series: 'pg_retention_unhealthy{datname="shop", policy="mended"}', values: 0 1x3 0x20}
    alert_rule_test:
      - {eval_time: 30m, alertname: RetentionUnhealthy}
      - eval_time: 35m
        alertname: RetentionUnhealthy
        exp_alerts:
          - exp_labels: {severity: warning, datname: shop, policy: failing}
            exp_annotations: {summary: Policy failing in shop is not doing its job.}
      - {eval_time: 1h, alertname: RetentionMetricsVanished}
      - {eval_time: 1h, alertname: RetentionMetricsAbsent}

  - name: a problem alerts after a day, and overdue data after a week
    interval: 5m
    input_series:
      - {series: 'pg_retention_has_problem{datname="shop", policy="logs"}', values: 1x300}
      - {series: 'pg_retention_has_problem{datname="shop", policy="fine"}', values: 0x300}
      - {series: 'pg_retention_overdue_seconds{datname="shop", policy="logs"}', values: 604800+300x10}
    alert_rule_test:
      - {eval_time: 23h, alertname: RetentionProblem}
      - eval_time: 24h
        alertname: RetentionProblem
        exp_alerts:
          - exp_labels: {severity: warning, datname: shop, policy: logs}
            exp_annotations: {summary: Policy logs in shop has had a problem for a day.}
      - {eval_time: 0m, alertname: RetentionOverdue}
      - eval_time: 5m
        alertname: RetentionOverdue
        exp_alerts:
          - exp_labels: {severity: warning, datname: shop, policy: logs}
            exp_annotations: {summary: Policy logs in shop keeps data that was due over a week ago.}

  - name: a database that falls silent alerts, and one that loses one of its policies does not
    interval: 5m
    input_series:
      - {series: 'pg_retention_unhealthy{datname="shop", policy="logs"}', values: 0 0 stale}
      - {series: 'pg_retention_unhealthy{datname="crm", policy="removed"}', values: 0 0 stale}
      - {series: 'pg_retention_unhealthy{datname="crm", policy="kept"}', values: 0x320}
    alert_rule_test:
      - {eval_time: 35m, alertname: RetentionMetricsVanished}
      - eval_time: 40m
        alertname: RetentionMetricsVanished
        exp_alerts:
          - exp_labels: {severity: warning, datname: shop}
            exp_annotations: {summary: Database shop no longer reports any retention policy.}
      - {eval_time: 40m, alertname: RetentionMetricsAbsent}
      - {eval_time: 25h, alertname: RetentionMetricsVanished}

  - name: metrics that never arrive alert
    interval: 5m
    alert_rule_test:
      - {eval_time: 25m, alertname: RetentionMetricsAbsent}
      - eval_time: 30m
        alertname: RetentionMetricsAbsent
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: No database reports any retention policy.}
