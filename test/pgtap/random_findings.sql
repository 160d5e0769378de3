-- Corners of the kind that the random cases reach, each in its smallest form.
SELECT no_plan();

CREATE FUNCTION audited(name text) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(partition_key ->> 'run' || ':' || row_count, ' ' ORDER BY partition_key)
    FROM retention_audit WHERE policy = name AND row_count > 0
$$;

CREATE TABLE threads (id int PRIMARY KEY, parent int REFERENCES threads ON DELETE CASCADE);
INSERT INTO threads SELECT g, CASE WHEN g BETWEEN 2 AND 4 THEN g - 1 END FROM generate_series(1, 10) g;
SELECT retention_add_policy('threads', max_total_rows => 9, shrink_to => 2, batch_rows => 1) \gset
BEGIN;
SELECT results_eq($$SELECT status, row_count, skipped_count FROM retention_apply('threads', row_limit => 2)$$,
                  $$VALUES ('more', 2::bigint, 0::bigint)$$, 'rows that only wait for their replies are not counted as referenced');
ROLLBACK;
SELECT is(purged('threads'), 8, 'the size rule finishes, though parents must wait for their replies');

CREATE TABLE chains (id int PRIMARY KEY, run int, parent int REFERENCES chains);
INSERT INTO chains VALUES (1, 1, NULL), (2, 2, 1), (3, 2, 2), (4, 2, 3), (5, 3, NULL);
SELECT retention_add_policy('chains', partition_by => 'run', keep_last => 1, batch_rows => 1) \gset
SELECT is(purged('chains'), 4, 'a chain goes in one pass, also where a partition takes several turns');
SELECT is(audited('chains'), '1:1 2:3', 'and that partition has one row in the audit');

CREATE TABLE loose (id int PRIMARY KEY, run int, parent int REFERENCES loose ON DELETE SET NULL);
INSERT INTO loose VALUES (1, 1, NULL), (2, 1, 1), (3, 1, 2), (4, 2, NULL);
SELECT retention_add_policy('loose', partition_by => 'run', keep_last => 1, batch_rows => 1) \gset
SELECT is(purged('loose'), 3, 'a partition goes whose own purge changes its other rows');
SELECT is(audited('loose'), '1:3', 'with one row in the audit');

CREATE TABLE days (day date, shard int) PARTITION BY RANGE (day);
CREATE TABLE days_2020 PARTITION OF days FOR VALUES FROM ('2020-01-01') TO ('2021-01-01') PARTITION BY LIST (shard);
CREATE TABLE days_2020_0 PARTITION OF days_2020 FOR VALUES IN (0);
CREATE TABLE days_2020_1 PARTITION OF days_2020 FOR VALUES IN (1);
CREATE TABLE days_2021 PARTITION OF days FOR VALUES FROM ('2021-01-01') TO ('2022-01-01');
INSERT INTO days VALUES ('2020-05-05', 0), ('2020-05-05', 1);
SELECT retention_add_policy('days', partition_by => 'day', expire_after => '1 year') \gset
SELECT is(partition_count, 1::bigint, 'a partition in two leaves counts once') FROM retention_apply('days');

CREATE TABLE capped AS
SELECT 'long' AS tenant, date '2020-01-01' + g AS day FROM generate_series(1, 10) g
UNION ALL SELECT 'tied', '2019-01-01' FROM generate_series(1, 10);
SELECT retention_add_policy('capped', dataset_by => 'tenant', time_column => 'day', max_total_rows => 14) \gset
SELECT is(purged('capped'), 6, 'rows that tie with their dataset''s newest stay, and other datasets give instead');

CREATE TABLE posts (id int PRIMARY KEY, parent int REFERENCES posts ON DELETE CASCADE);
CREATE TABLE old_posts (LIKE posts);
CREATE TABLE votes (post int REFERENCES posts ON DELETE CASCADE);
INSERT INTO posts VALUES (1, NULL), (2, 1), (3, NULL);
INSERT INTO votes VALUES (1), (1), (2), (2);
SELECT retention_add_policy('posts', keep_last => 1, move_to => 'old_posts', batch_rows => 4) \gset
SELECT retention_add_related('posts', 'votes', discard => true) \gset
SELECT is(purged('posts'), 2, 'a batch that related rows cut short cascades to none of the rows that it leaves');
SELECT is(remaining('old_posts'), '1 2', 'so all are moved');

CREATE TABLE jobs (id int PRIMARY KEY, run int);
CREATE TABLE outputs (id int PRIMARY KEY REFERENCES jobs);
CREATE TABLE inputs (id int REFERENCES jobs, output int REFERENCES outputs);
INSERT INTO jobs VALUES (1, 1), (2, 1), (3, 1), (4, 1), (5, 2);
INSERT INTO outputs VALUES (1), (4);
INSERT INTO inputs VALUES (3, 1), (2, 4);
SELECT retention_add_policy('jobs', partition_by => 'run', keep_last => 1, batch_rows => 2) \gset
SELECT retention_add_related('jobs', 'inputs'), retention_add_related('jobs', 'outputs') \gset
SELECT is(purged('jobs'), 4, 'a large partition goes though its related rows reference each other');

CREATE TABLE spread (run int, day date) PARTITION BY RANGE (day);
CREATE TABLE spread_2020 PARTITION OF spread FOR VALUES FROM ('2020-01-01') TO ('2021-01-01');
CREATE TABLE spread_2021 PARTITION OF spread FOR VALUES FROM ('2021-01-01') TO ('2022-01-01');
INSERT INTO spread VALUES (1, '2020-12-31'), (1, '2021-01-01');
SELECT retention_add_policy('spread', partition_by => 'run', time_column => 'day', expire_after => '1 year') \gset
SELECT is(row_count, 2::bigint, 'row_limit cuts no partition at the edge of a leaf') FROM retention_apply('spread', row_limit => 1);

CREATE TABLE waiting (day date, disputed boolean, pinned boolean DEFAULT false) PARTITION BY RANGE (day);
CREATE TABLE waiting_june PARTITION OF waiting FOR VALUES FROM ('2020-06-01') TO ('2020-07-01');
CREATE INDEX ON waiting (day);
INSERT INTO waiting VALUES ('2020-06-02', true, false), ('2020-06-02', false, false), ('2020-06-03', false, false),
                           ('2020-06-04', true, true), ('2020-06-25', true, false);
SELECT retention_add_policy('waiting', partition_by => 'day', expire_after => '30 days', keep_if => 'pinned'),
       retention_hold('waiting', 'case', 'disputed') \gset
SELECT results_eq(format($$SELECT row_count, skipped_count FROM retention_apply('waiting', %L, '2020-07-10')$$, dry_run),
                  'VALUES (0::bigint, 2::bigint)', 'a held partition is counted while its leaf waits; dry_run is ' || dry_run)
FROM unnest('{true,false}'::boolean[]) dry_run;

CREATE TABLE halves AS SELECT 8 AS run;
CREATE TABLE notes AS TABLE halves;
SELECT retention_add_policy('halves', partition_by => 'run', archive_set => 'run = run / 2') \gset
SELECT retention_add_related('halves', 'notes'), retention_hold('notes', 'case') \gset
SELECT is(reason, 'hold', 'the preview names a hold before a refusal') FROM retention_preview('halves');

CREATE TABLE visits AS
SELECT g AS id, g % 2 AS site, g % 10 AS guest, t0() - (CASE WHEN g > 60 THEN 0 WHEN g > 30 THEN 60 ELSE 50 END || ' days')::interval AS at
FROM generate_series(1, 90) g;
UPDATE visits SET guest = NULL WHERE id > 60;
CREATE TABLE guests AS SELECT g AS guest FROM generate_series(0, 9) g;
CREATE TABLE site_visits AS TABLE visits;
SELECT retention_add_policy('visits', time_column => 'at', expire_after => '30 days'),
       retention_add_policy('site_visits', dataset_by => 'site', time_column => 'at', expire_after => '30 days') \gset
SELECT retention_set_override('site_visits', '{"site": 1}', expire_after => '40 days'), retention_hold('guests', 'case'),
       retention_add_related('visits', 'guests', 'guest'), retention_add_related('site_visits', 'guests', 'guest') \gset
SELECT is(purged(name), 50, 'a held row that parents share keeps one of them in ' || name) FROM unnest('{visits,site_visits}'::text[]) name;
SELECT is(remaining(format('(SELECT * FROM %s WHERE guest IS NOT NULL) v', name)), '21 22 23 24 25 26 27 28 29 30',
          'the newest, and among equals the last stored, in ' || name) FROM unnest('{visits,site_visits}'::text[]) name;

SELECT * FROM finish();
