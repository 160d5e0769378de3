-- When a worker last heard of a write to the table of a policy with after_write.  Not dumped.
CREATE TABLE _retention.policy_write (
	policy text PRIMARY KEY,
	written_at timestamptz NOT NULL
) WITH (fillfactor = 50);

-- The first instant from "since" on that is inside the windows, which are in "zone" unless they name one.
CREATE FUNCTION _retention.window_opens(windows text, zone text, since timestamptz) RETURNS timestamptz
	LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'retention_window_opens';

-- When the third pass after one at "since" is due.  "windows" may be NULL.
CREATE FUNCTION _retention.third_run(since timestamptz, period interval, windows text, zone text)
	RETURNS timestamptz LANGUAGE sql STABLE PARALLEL SAFE
	RETURN coalesce(
		_retention.window_opens(windows, zone, _retention.after(
		_retention.window_opens(windows, zone, _retention.after(
		_retention.window_opens(windows, zone, _retention.after(since, period)), period)), period)),
		_retention.after(since, period * 3));

-- When each policy is due, for the worker, due_only and the health view alike.  next_run is NULL
-- for a policy that only runs by name, or not at all.  due_at is what it would be without windows.
--
-- A pass that was interrupted, or left work, is continued at once.  If that gets nowhere, or if it
-- failed, the wait doubles each time.  A trial by hand does not bring the first pass forward, since
-- the first period is the owner's time to look the policy over.  Nor does one with a row_limit bring
-- any pass forward.  A last pass in the future means that the clock was put back.
CREATE VIEW _retention.schedule AS
	SELECT p.name AS policy, p.relation, c.relowner AS owner, f.period, f.running, f.unfinished,
		CASE
			WHEN f.windows IS NULL OR d.due_at IS NULL THEN d.due_at
			WHEN d.due_at <= d.now AND _retention.window_opens(f.windows, p.time_zone, d.now) = d.now THEN d.due_at
			ELSE _retention.window_opens(f.windows, p.time_zone, greatest(d.due_at, d.now))
		END AS next_run,
		-- A job that comes once a period must not miss the policy by a moment.
		CASE WHEN s.last_status = 'done' AND NOT f.unfinished
				AND (g.waiting_until > pg_catalog.clock_timestamp()) IS NOT TRUE
			THEN least(f.period / 20, '30 s') ELSE '0' END AS slack,
		d.due_at, f.windows, p.time_zone
	FROM _retention.policy p
	JOIN pg_catalog.pg_class c ON c.oid = p.relation
	JOIN _retention.standing g ON g.policy = p.name
	LEFT JOIN _retention.policy_binding b ON b.policy = p.name
	LEFT JOIN _retention.policy_status s ON s.policy = p.name
	LEFT JOIN _retention.policy_write w ON w.policy = p.name AND p.after_write,
	LATERAL (SELECT
		coalesce(p.run_every, '1 hour') AS period,
		CASE WHEN p.manual IS NOT TRUE THEN coalesce(p.run_between,
			nullif(pg_catalog.current_setting('retention.run_between', true), '')) END AS windows,
		coalesce(s.last_started_at > coalesce(s.last_finished_at, '-infinity'), false) AS unfinished,
		EXISTS (SELECT FROM _retention.pass r
				WHERE r.policy = p.name AND r.status = 'running' AND _retention.pass_is_alive(r.id))
			AS running) f,
	LATERAL (SELECT CASE
		WHEN greatest(s.last_started_at, s.last_finished_at) > pg_catalog.clock_timestamp() THEN
			least(pg_catalog.now(), b.confirmed_at)
		WHEN s.limited THEN _retention.after(s.last_started_at, f.period)
		WHEN f.unfinished OR s.last_status IN ('more', 'interrupted') THEN
			_retention.after(greatest(s.last_started_at, s.last_finished_at),
				least(f.period, interval '1 s' * (2 ^ least(s.consecutive_stalls, 12) - 1)))
		WHEN s.last_status = 'failed' THEN
			_retention.after(s.last_finished_at,
				least(least(f.period, '10 s') * 2 ^ least(s.consecutive_failures - 1, 12),
					  f.period * 32, '1 hour'))
		ELSE _retention.after(s.last_started_at, f.period)
	END AS again) n,
	LATERAL (SELECT CASE
		WHEN p.manual OR p.paused OR p.owner <> c.relowner OR g.restored_from IS NOT NULL
			OR g.clock_limit < pg_catalog.clock_timestamp() THEN NULL
		WHEN w.policy IS NULL THEN greatest(g.waiting_until, n.again,
			_retention.after(least(p.created_at, b.confirmed_at), f.period))
		WHEN s.consecutive_failures > 0 OR w.written_at < s.last_started_at THEN
			greatest(g.waiting_until, n.again)
		ELSE greatest(g.waiting_until, least(n.again, w.written_at))
	END AS due_at,
	pg_catalog.clock_timestamp() AS now OFFSET 0) d;

