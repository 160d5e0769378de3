-- Why the policy no longer fits its table, or NULL.  It reads no rows, and waits for no lock.
CREATE FUNCTION _retention.policy_fault(policy text) RETURNS text
	LANGUAGE c STRICT STABLE AS 'MODULE_PATHNAME', 'retention_policy_fault';

CREATE FUNCTION _retention.worker_status(OUT seen_at timestamptz, OUT problem text)
	LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'retention_worker_status';

CREATE INDEX ON _retention.run (policy) WHERE partly_purged;

-- The detail of each policy's last pass, as far as the caller may see it.
CREATE VIEW _retention.last_detail AS
	SELECT s.policy, CASE WHEN s.last_detail IS NULL OR _retention.may_read(s.policy) THEN s.last_detail
		ELSE coalesce((SELECT r.summary FROM _retention.pass r
					   WHERE r.policy = s.policy AND r.detail = s.last_detail ORDER BY r.id DESC LIMIT 1),
					  'the detail is for those who may read the table') END AS detail
	FROM _retention.policy_status s;

-- What passes have left on record of each policy's trouble, worst first.
CREATE VIEW _retention.pass_trouble AS
	SELECT p.name AS policy, nullif(pg_catalog.concat_ws('; ',
		CASE
			WHEN s.last_status IN ('failed', 'stopped') THEN x.detail
			WHEN d.unfinished AND NOT d.running THEN 'the last pass was interrupted'
			WHEN s.last_status = 'more' THEN
				pg_catalog.concat_ws(': ', 'the last pass left work for later', x.detail)
			WHEN s.skipped_count > 0 OR p.action = 'drop' OR s.last_detail LIKE '% is not detached, because %' THEN x.detail
		END,
		(SELECT pg_catalog.format('%s partly purged; see retention_runs',
				pg_catalog.concat(pg_catalog.count(*),
				CASE WHEN p.partition_by IS NULL THEN ' row' ELSE ' partition' END,
				CASE pg_catalog.count(*) WHEN 1 THEN ' is' ELSE 's are' END))
		 FROM _retention.run r
		 WHERE r.policy = p.name AND r.partly_purged AND (r.verdict_reason IS NULL OR NOT d.running)
		 HAVING pg_catalog.count(*) > 0)), '') AS problem
	FROM _retention.policy p
	JOIN _retention.schedule d ON d.policy = p.name
	LEFT JOIN _retention.last_detail x ON x.policy = p.name
	LEFT JOIN _retention.policy_status s ON s.policy = p.name;

-- When a job that began passes at these times, newest first, is overdue: after three times its
-- longest gap, and at least a day.  NULL before its third pass.
CREATE FUNCTION _retention.job_overdue_at(starts timestamptz[]) RETURNS timestamptz
	LANGUAGE sql IMMUTABLE PARALLEL SAFE
	RETURN CASE WHEN starts[3] IS NOT NULL THEN _retention.after(starts[1], greatest('1 day', 3 * greatest(
		starts[1] - starts[2], starts[2] - starts[3], starts[3] - starts[4], starts[4] - starts[5]))) END;

CREATE VIEW retention_health WITH (security_barrier) AS
	SELECT p.name AS policy, p.relation::regclass, v.state,
		nullif(pg_catalog.concat_ws('; ', CASE v.state
			WHEN 'restored' THEN 'the policy was restored from ' || g.restored_from || ', and waits for retention_resume()'
			WHEN 'paused' THEN CASE WHEN p.owner <> d.owner
				THEN 'the table has a new owner, and the policy waits for retention_resume()'
				ELSE 'the policy is paused, and waits for retention_resume()' END
			WHEN 'broken' THEN f.fault
			WHEN 'waiting' THEN pg_catalog.format(
				'the policy is new or has changed, and waits until %s, or for a pass or retention_resume() by name',
				pg_catalog.date_trunc('second', g.waiting_until))
			ELSE nullif(pg_catalog.concat_ws('; ',
				CASE
					WHEN g.clock_limit < pg_catalog.clock_timestamp() THEN g.clock_problem
					WHEN v.state <> 'behind' THEN NULL
					WHEN p.manual AND p.run_every IS NULL THEN 'no pass has begun in three times the usual gap'
					ELSE 'no pass has completed in three periods' || coalesce(' of the windows ' || d.windows, '')
				END,
				CASE WHEN v.state = 'behind' AND p.manual THEN 'the policy is manual, so look at its job' END,
				t.problem,
				CASE
					WHEN d.running THEN CASE WHEN v.state = 'behind' THEN 'a pass is ' || m.phase END
					-- Without the worker, a due policy may just be waiting for its job.
					WHEN d.next_run < pg_catalog.clock_timestamp()
						AND (v.state = 'behind' OR w.seen_at IS NOT NULL) THEN w.problem
				END), '')
		END, (SELECT CASE WHEN _retention.may_see(d.owner) THEN b.template_problem ELSE b.template_summary END
			  FROM _retention.policy_binding b WHERE b.policy = p.name)), '') AS problem,
		s.last_success, d.next_run,
		coalesce(s.skipped_count, 0) AS skipped_count,
		CASE WHEN s.last_finished_at IS NOT NULL THEN
			greatest(EXTRACT(epoch FROM pg_catalog.clock_timestamp()) - EXTRACT(epoch FROM
				CASE WHEN pg_catalog.isfinite(s.overdue_since) THEN s.overdue_since END), 0)::bigint
		END AS overdue_seconds,
		coalesce(s.consecutive_failures, 0) AS consecutive_failures,
		(coalesce(s.rows_total, 0) + coalesce(m.row_count, 0))::bigint AS rows_total,
		w.seen_at AS worker_seen_at
	FROM _retention.policy p
	JOIN _retention.schedule d ON d.policy = p.name
	JOIN _retention.pass_trouble t ON t.policy = p.name
	JOIN _retention.standing g ON g.policy = p.name
	LEFT JOIN _retention.policy_status s ON s.policy = p.name,
	_retention.worker_status() w,
	LATERAL (SELECT pg_catalog.sum(r.row_count) AS row_count,
				pg_catalog.max(r.phase) FILTER (WHERE _retention.pass_is_alive(r.id)) AS phase
			 FROM _retention.pass r
			 WHERE r.policy = p.name AND r.status = 'running' AND r.started_at >= p.created_at) m,
	LATERAL (SELECT _retention.policy_fault(p.name) AS fault OFFSET 0) f,
	LATERAL (SELECT CASE
		WHEN g.restored_from IS NOT NULL THEN 'restored'
		WHEN p.paused OR p.owner <> d.owner THEN 'paused'
		WHEN f.fault IS NOT NULL THEN 'broken'
		WHEN g.clock_limit < pg_catalog.clock_timestamp() THEN 'stopped'
		WHEN g.waiting_until > pg_catalog.clock_timestamp() THEN 'waiting'
		WHEN s.consecutive_failures > 0 THEN 'failing'
		WHEN s.last_status = 'stopped' THEN 'stopped'
		WHEN pg_catalog.clock_timestamp() > CASE
			WHEN p.manual AND p.run_every IS NULL THEN _retention.job_overdue_at(s.recent_starts)
			ELSE _retention.third_run(greatest(coalesce(s.last_success, p.created_at), g.waiting_until),
				d.period, d.windows, d.time_zone)
		END THEN 'behind'
		WHEN s.last_finished_at IS NULL THEN 'never run'
		ELSE 'ok'
	END AS state) v
	WHERE _retention.may_monitor(d.owner);
COMMENT ON VIEW retention_health IS 'whether each policy is doing its job, and if not, why';

CREATE VIEW retention_progress WITH (security_barrier) AS
	SELECT r.pid, r.policy, r.phase, r.row_count AS rows_done, r.rows_estimated
	FROM _retention.pass r, (SELECT) read_only
	WHERE r.status = 'running' AND _retention.pass_is_alive(r.id)
		AND NOT pg_catalog.pg_is_in_recovery()
		AND _retention.may_monitor(r.owner);
COMMENT ON VIEW retention_progress IS 'the batched passes that are running now';

