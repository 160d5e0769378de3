# Prometheus alert rules for the metrics of retention-exporter.yml.  See docs/monitoring.md.
groups:
  - name: retention
    rules:
      - alert: RetentionUnhealthy
        expr: pg_retention_unhealthy == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Policy {{ $labels.policy }} in {{ $labels.datname }} is not doing its job.

      - alert: RetentionProblem
        expr: pg_retention_has_problem == 1
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: Policy {{ $labels.policy }} in {{ $labels.datname }} has had a problem for a day.

      - alert: RetentionOverdue
        expr: pg_retention_overdue_seconds > 7 * 86400
        labels: {severity: warning}
        annotations:
          summary: Policy {{ $labels.policy }} in {{ $labels.datname }} keeps data that was due over a week ago.

      # The rules above are silent when their metrics are missing.  This one watches each database
      # that had metrics in the last day.  Removing one of several policies does not set it off.
      - alert: RetentionMetricsVanished
        expr: |
          count without (policy) (last_over_time(pg_retention_unhealthy[1d]))
            unless count without (policy) (pg_retention_unhealthy)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Database {{ $labels.datname }} no longer reports any retention policy.

      # This one also fires if the metrics never arrived, and does not end after a day.
      - alert: RetentionMetricsAbsent
        expr: absent(pg_retention_unhealthy)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: No database reports any retention policy.
