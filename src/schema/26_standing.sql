-- Adds a period in UTC, so that the result does not depend on the session's time zone.
CREATE FUNCTION _retention.after(start timestamptz, period interval) RETURNS timestamptz
	LANGUAGE sql IMMUTABLE PARALLEL SAFE
	RETURN (start AT TIME ZONE 'UTC' + period) AT TIME ZONE 'UTC';

-- What holds each policy back.  It is restored if restored_from is set, waiting until waiting_until,
-- and stopped while the clock is past clock_limit.
CREATE VIEW _retention.standing AS
	SELECT p.name AS policy,
		CASE WHEN b.policy IS NULL THEN 'a dump'
			ELSE coalesce(b.restored_from, _retention.restored_from(b.origin)) END AS restored_from,
		CASE WHEN p.waiting_since IS DISTINCT FROM s.wait_ended THEN p.waiting_until END AS waiting_until,
		k.seen_at,
		_retention.after(k.seen_at, coalesce(p.run_every, '1 hour') * 3 +
			CASE WHEN p.manual THEN interval '400 days' ELSE '30 days' END) AS clock_limit,
		pg_catalog.format('the clock is far past the policy''s last pass, change or resume, at %s; '
			'correct the clock, or if it is right, call retention_resume(%L)',
			pg_catalog.date_trunc('second', k.seen_at), p.name) AS clock_problem
	FROM _retention.policy p
	LEFT JOIN _retention.policy_binding b ON b.policy = p.name
	LEFT JOIN _retention.policy_status s ON s.policy = p.name,
	LATERAL (SELECT greatest(b.confirmed_at, s.last_started_at) AS seen_at) k;

-- Has one row while the clock is in doubt, with the last time that can be trusted.  It goes by the
-- policies that should be running; failing those, by the paused ones; and then by the newest entry
-- of the audit.
CREATE VIEW _retention.clock_doubt AS
	SELECT w.seen_at
	FROM (SELECT g.seen_at, g.clock_limit, CASE WHEN p.paused OR p.owner <> c.relowner THEN 2 ELSE 1 END AS rank
		  FROM _retention.standing g
		  JOIN _retention.policy p ON p.name = g.policy
		  JOIN pg_catalog.pg_class c ON c.oid = p.relation
		  WHERE g.restored_from IS NULL
		  UNION ALL
		  (SELECT a.at, _retention.after(a.at, '400 days'), 3 FROM _retention.audit a ORDER BY a.pass_id DESC LIMIT 1)
		  ORDER BY rank, clock_limit LIMIT 1) w
	WHERE w.clock_limit < pg_catalog.clock_timestamp();

-- The view as a function, so that queries which seldom need it do not have to plan it.
CREATE FUNCTION _retention.clock_doubt_since() RETURNS timestamptz
	LANGUAGE sql STABLE RETURN (TABLE _retention.clock_doubt);

