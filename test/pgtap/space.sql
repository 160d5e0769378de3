-- The view retention_space.  test/tap/repack.pl has what blocks vacuum, and pg_repack.
SET client_min_messages = error;
SELECT no_plan();

CREATE TABLE jobs (id int PRIMARY KEY, at timestamptz, kind int, note text) WITH (autovacuum_enabled = off, fillfactor = 80);
CREATE INDEX ON jobs (kind);
INSERT INTO jobs SELECT n, CASE WHEN n % 4 = 0 THEN t0() ELSE '2020-01-01' END, n % 3, repeat('x', n % 200) FROM generate_series(1, 30000) n;
CREATE TABLE "Files" (job int REFERENCES jobs ON DELETE CASCADE, body text) WITH (autovacuum_enabled = off);
ALTER TABLE "Files" ALTER body SET STORAGE EXTERNAL;
CREATE INDEX ON "Files" (job);
INSERT INTO "Files" SELECT n, repeat('x', 9000) FROM generate_series(1, 200) n;
CREATE TABLE steps (id int) PARTITION BY HASH (id);
CREATE TABLE steps_0 PARTITION OF steps FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE steps_1 PARTITION OF steps FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO steps SELECT id FROM jobs;
CREATE TABLE elsewhere (job int REFERENCES jobs);
SELECT retention_add_policy('jobs', time_column => 'at', expire_after => '1 year'), retention_add_related('jobs', 'steps', join_on => 'id') \gset

SELECT is(remaining('retention_space', 'relation::text'), '"Files" jobs steps', 'the policy''s table, related tables and cascades');
SELECT is_empty('SELECT * FROM retention_space WHERE reclaimable_bytes > total_bytes / 10 OR fix IS NOT NULL OR blocked_by IS NOT NULL',
                'full tables have nothing to give back');
SELECT is(purged('jobs'), 22500, 'three quarters go');
CREATE TEMP TABLE promised AS TABLE retention_space;
SELECT is(fix, 'VACUUM (FULL, ANALYZE) public."Files";', 'the command') FROM promised WHERE relation = '"Files"'::regclass;
SELECT fix FROM promised \gexec
SELECT ok(p.reclaimable_bytes::numeric / (p.total_bytes - s.total_bytes) BETWEEN 0.85 AND 1.1 AND s.fix IS NULL,
          format('%s gives back what was estimated, with no VACUUM or ANALYZE before', relation))
FROM promised p JOIN retention_space s USING (relation);

CREATE ROLE space_reader;
SET ROLE space_reader;
SELECT is_empty('TABLE retention_space', 'a stranger sees nothing');
RESET ROLE;
GRANT pg_monitor TO space_reader;
SET ROLE space_reader;
SELECT is(count(reclaimable_bytes), 3::bigint, 'a monitor sees all') FROM retention_space;
RESET ROLE;

SELECT * FROM finish();
