# Custom queries for postgres_exporter, to be run by a member of pg_monitor.  See docs/monitoring.md.
#
# retention_health lies in whichever schema the extension was given, which the exporter's
# search_path need not have.  So the query looks that schema up, and runs the rest through
# query_to_xml().  A database without the extension gives no rows and no error.  The policy's name
# travels in hex, because XML cannot hold every character.
pg_retention:
  query: |
    SELECT current_database() AS datname, convert_from(decode(h.policy, 'hex'), 'UTF8') AS policy,
           (h.state NOT IN ('ok', 'never run'))::int AS unhealthy, h.has_problem::int,
           coalesce(h.overdue_seconds, 0) AS overdue_seconds, h.skipped_count, h.rows_total
    FROM pg_extension e,
         xmltable('/table/row' PASSING query_to_xml(format($$
             SELECT encode(convert_to(policy, 'UTF8'), 'hex') AS policy, state,
                    problem IS NOT NULL AS has_problem, overdue_seconds, skipped_count, rows_total
             FROM %s.retention_health$$, e.extnamespace::regnamespace), false, false, '')
           COLUMNS policy text, state text, has_problem boolean,
                   overdue_seconds bigint, skipped_count bigint, rows_total bigint) h
    WHERE e.extname = 'retention'
  metrics:
    - datname: {usage: LABEL, description: Database}
    - policy: {usage: LABEL, description: Policy}
    - unhealthy: {usage: GAUGE, description: 1 if the policy is not doing its job}
    - has_problem: {usage: GAUGE, description: 1 if retention_health gives a problem}
    - overdue_seconds: {usage: GAUGE, description: How long the oldest data that the last pass left has been due}
    - skipped_count: {usage: GAUGE, description: Rows that the last pass skipped}
    - rows_total: {usage: COUNTER, description: Rows that the policy has purged or archived}
