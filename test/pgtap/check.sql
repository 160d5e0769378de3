-- retention_check: what it finds, and that each fix runs as printed and ends its finding.
-- setting: shared_preload_libraries = retention
-- setting: wal_level = logical
SELECT no_plan();
SET client_min_messages = error;

CREATE FUNCTION tap.run(statement text) RETURNS void LANGUAGE plpgsql AS $$BEGIN EXECUTE statement; END$$;

-- The findings, then whatever is left after running their fixes on an empty search path.
CREATE FUNCTION tap.finds(name text, expected text, description text) RETURNS SETOF text
LANGUAGE plpgsql AS $$
DECLARE
    path text := current_setting('search_path');
    statement text;
BEGIN
    RETURN NEXT matches((SELECT string_agg(concat_ws(' | ', severity, problem, fix), E'\n')
                         FROM retention_check(name)), expected, description);
    FOREACH statement IN ARRAY ARRAY(SELECT fix FROM retention_check(name)) LOOP
        PERFORM set_config('search_path', '', true);
        EXECUTE statement;
        PERFORM set_config('search_path', path, true);
    END LOOP;
    RETURN NEXT is_empty('SELECT * FROM retention_check()', description || ': fixed');
END $$;

CREATE FUNCTION tap.aged(name text, options text DEFAULT '') RETURNS void LANGUAGE sql
RETURN tap.run(format($$SELECT retention_add_policy(%L, time_column => 'at', expire_after => '30 days' %s)$$,
                      name, options));

CREATE TABLE "Odd Events" (id int PRIMARY KEY, "At" timestamptz);
CREATE INDEX ON "Odd Events" (id, "At");
SELECT tap.run($$SELECT retention_add_policy('"Odd Events"', name => 'it''s', time_column => 'At', expire_after => '1 day')$$);
SELECT tap.finds('it''s', '^warning .*no index on \("At"\)[^\n]*$', 'no index on the time');

CREATE TABLE tickets (opened timestamptz, closed timestamptz);
SELECT tap.run($$SELECT retention_add_policy('tickets', time_column => 'coalesce(closed, opened)', expire_after => '1 day')$$);
SELECT tap.finds('tickets', 'CREATE INDEX .*COALESCE', 'nor on a time expression');

CREATE TABLE spans (opened timestamp, days int);
SELECT tap.run($$SELECT retention_add_policy('spans', time_column => 'opened + days * interval ''1 day''', expire_after => '0 s')$$);
SELECT tap.finds('spans', 'CREATE INDEX .*opened \+', 'nor on one with operators');

CREATE TABLE runs (dataset text, run int, PRIMARY KEY (dataset, run));
CREATE TABLE findings (dataset text, run int);
CREATE TABLE results (dataset text, run int);
SELECT tap.run($$SELECT retention_add_policy('results', dataset_by => 'dataset', partition_by => 'run', keep_last => 3)$$);
SELECT tap.finds('results', 'CREATE INDEX ON public.results \(dataset, run\);$', 'nor on the keys of partitions');

SELECT tap.run($$SELECT retention_add_policy('runs', dataset_by => 'dataset', partition_by => 'run', keep_last => 3);
    SELECT retention_add_related('runs', 'findings')$$);
SELECT tap.finds('runs', '^warning \| public.findings has no index on \(dataset, run\)[^\n]*$', 'an unindexed join');

CREATE TABLE orders (id int PRIMARY KEY, at timestamptz);
CREATE INDEX ON orders USING brin (at);
CREATE TABLE lines (id int PRIMARY KEY, order_id int REFERENCES orders ON DELETE CASCADE);
CREATE TABLE refunds (line_id int REFERENCES lines);
CREATE TABLE coupons (order_id int REFERENCES orders ON DELETE SET NULL);
CREATE INDEX ON coupons (order_id) WHERE order_id IS NOT NULL;
SELECT tap.aged('orders');
SELECT tap.finds('orders', '^warning \| public.lines .*order_id.*\nwarning \| public.refunds [^\n]*$',
    'unindexed foreign keys, also beyond a cascade');

CREATE TABLE base (at timestamptz);
CREATE TABLE heir () INHERITS (base);
CREATE INDEX ON base (at);
SELECT tap.aged('base');
SELECT tap.finds('base', '^warning \| public.heir [^\n]*$', 'an inheritance child without the index');

CREATE PUBLICATION everything FOR TABLE base, coupons;
SELECT tap.finds('*', '^error .*public.base .*replica identity.*FULL;\nerror .*public.heir.*\nerror .*public.coupons .*updated',
    'published tables without replica identity');

CREATE TABLE logs (at timestamptz) PARTITION BY RANGE (at);
CREATE TABLE logs_1 PARTITION OF logs FOR VALUES FROM ('2020-01-01') TO ('2020-01-02');
CREATE TABLE logs_2 PARTITION OF logs FOR VALUES FROM ('2020-01-02') TO ('2020-01-03');
SELECT tap.aged('logs');
SELECT is_empty($$SELECT * FROM retention_check('logs')$$, 'leaves that are dropped whole need no index');
CREATE VIEW first_logs AS SELECT * FROM logs_1;
SELECT tap.finds('logs', 'CREATE INDEX ON public.logs \(at\);\ninfo .*first_logs depends on', 'why leaves are not dropped');

CREATE TABLE sales (at date);
CREATE INDEX ON sales (at);
SELECT tap.aged('sales', $$, name => 'yearly', partition_by => 'at', archive_set => 'at = date_trunc(''year'', at::timestamp)'$$),
    tap.aged('sales');
SELECT is(tap.remaining('retention_check()', 'policy'), 'sales yearly', 'both policies hear of a rewritten time');
SELECT tap.finds('yearly', '^warning .*"yearly" .*sales.at, the time column of policy "sales"', 'an archive that rewrites a time');

CREATE TABLE old_orders (LIKE orders);
SELECT tap.aged('orders', $$, name => 'moving', move_to => 'old_orders'$$);
SELECT tap.finds('moving', '^error .*would delete rows of public.lines', 'a move that will be refused');

ALTER TABLE sales ALTER at TYPE timestamp;
SELECT tap.run($$SELECT retention_remove_policy('yearly')$$);
SELECT tap.finds('sales', '^error .*broken.*retention_alter_policy\(''sales''\);$', 'a policy whose column has a new type');
ALTER TABLE sales DROP at;
SELECT tap.finds('*', '^error .*broken.*retention_remove_policy', 'or is gone');

CREATE ROLE alice;
ALTER TABLE tickets OWNER TO alice;
SET ROLE alice;
SELECT tap.finds('*', '^warning .*new owner[^\n]*$', 'a new owner');
SELECT tap.refuses($$SELECT retention_check('orders')$$, 'must be owner', 'another owner''s policy');
RESET ROLE;
SELECT tap.refuses($$SELECT retention_check('nope')$$, '"nope" does not exist', 'an unknown policy');
SELECT tap.refuses($$SELECT retention_check(NULL)$$, 'policy must not be null', 'a null policy');

RESET ROLE;
CREATE TABLE pins (id int PRIMARY KEY, at timestamptz);
CREATE TABLE posts (LIKE pins INCLUDING ALL, pinned boolean, kind text);
CREATE VIEW all_pins AS TABLE pins;
CREATE INDEX ON pins (at);
CREATE INDEX ON posts (at);
SELECT tap.aged('pins'), tap.aged('posts', $$, keep_if => 'id IN (SELECT id FROM all_pins)', only_where => $k$kind = 'a'$k$ $$);
SELECT tap.finds('posts', '^warning .*reads public.pins, which policy "pins" trims[^\n]*$', 'a rule that reads a trimmed table');
SELECT tap.run($$SELECT retention_remove_policy('pins'), retention_resume('posts')$$);
SELECT tap.aged('posts', $$, name => 'others', only_where => $k$kind = 'b'$k$ $$);
SELECT is_empty('SELECT * FROM retention_check()', 'purges of different rows need not agree on keep_if');
SELECT tap.aged('posts', $$, name => 'careless'$$);
SELECT tap.finds('posts', '^warning .*"careless" has no keep_if[^\n]*$', 'those of the same rows should');

CREATE TABLE scans (id int PRIMARY KEY, at timestamptz, image oid, "Thumb" oid, type oid);
CREATE INDEX ON scans (at);
INSERT INTO scans VALUES (1, '2020-01-01', lo_create(0), lo_create(0), 'int'::regtype);
SELECT tap.aged('scans');
SELECT tap.finds('scans', '^warning .*large objects .* in image, "?Thumb"?;', 'large objects');
SELECT tap.purged('scans') \gset
SELECT is_empty('TABLE pg_largeobject_metadata', 'which the next pass then frees');
CREATE TABLE pages (scan int PRIMARY KEY REFERENCES scans ON DELETE CASCADE, image oid);
SELECT tap.finds('scans', '^warning .*large objects that public.pages', 'also beyond a cascade');

SELECT current_setting('server_version_num')::int >= 150000 AS has_filters \gset
\if :has_filters
CREATE TABLE filtered (LIKE pins INCLUDING ALL);
CREATE TABLE listed (LIKE pins INCLUDING ALL);
INSERT INTO filtered VALUES (1, '2020-01-01');
SELECT tap.aged('filtered'), tap.aged('listed');
CREATE PUBLICATION partial FOR TABLE filtered WHERE (at IS NOT NULL), listed (at);
SELECT tap.finds('*', '^error .*row filter of publication "partial".*FULL;\nerror .*column list', 'a row filter and a column list');
SELECT is(tap.purged('filtered'), 1, 'the delete is then allowed');
\endif

CREATE TABLE mixed (kind text, value text);
INSERT INTO mixed VALUES ('time', '1600000000'), ('word', 'soon');
SELECT tap.run($$SELECT retention_add_policy('mixed', time_column => 'value::bigint', time_format => 'epoch',
                                             only_where => $k$kind = 'time'$k$, expire_after => '1 day')$$);
SELECT tap.finds('mixed', 'CREATE INDEX .* WHERE ', 'an index leaves out the rows on which the time would fail');

CREATE TABLE parents (LIKE pins INCLUDING ALL);
CREATE TABLE strangers (parent int REFERENCES parents ON DELETE CASCADE);
GRANT ALL ON strangers TO alice;
ALTER TABLE parents OWNER TO alice;
SET ROLE alice;
SELECT tap.aged('parents');
SELECT lives_ok(fix, 'no fix alters another role''s table') FROM retention_check('parents');
SELECT matches(problem, 'ask role .* CREATE INDEX ON public.strangers', 'the problem says whom to ask') FROM retention_check('parents');
RESET ROLE;
SELECT tap.finds('parents', '\| CREATE INDEX ON public.strangers', 'and that role gets the fix');

CREATE TABLE terms (LIKE pins INCLUDING ALL);
CREATE TABLE tenants (LIKE pins INCLUDING ALL);
SELECT tap.aged('terms'), tap.aged('tenants', $$, dataset_by => 'id', overrides_from => 'SELECT id, ''9 years'' AS expire_after FROM terms'$$);
SELECT tap.finds('tenants', '^warning .*reads public.terms, which policy "terms" trims', 'periods from a trimmed table');

CREATE TABLE live (LIKE pins INCLUDING ALL);
CREATE TABLE doomed (LIKE pins);
SELECT tap.aged('live', $$, move_to => 'doomed'$$), retention_drop_table_after('doomed');
SELECT tap.finds('live', '^warning .*public.doomed, which policy "doomed_ttl" will drop', 'a move into a table with a TTL');
ALTER TABLE doomed RENAME TO doomed_old;
CREATE TABLE doomed (LIKE pins);
SELECT tap.finds('doomed_ttl', '^error .*taken the name.*retention_pause', 'a TTL whose table was swapped');

CREATE TABLE swapped (LIKE pins INCLUDING ALL);
SELECT tap.aged('swapped');
ALTER TABLE swapped RENAME TO backup;
CREATE TABLE swapped (LIKE pins INCLUDING ALL);
SELECT tap.finds('swapped', '^error .*taken the name.*retention_add_policy', 'a policy whose table was swapped');
SELECT is(relation::text, 'swapped', 'is moved by its fix, and not confirmed on the backup') FROM retention_policies WHERE policy = 'swapped';

SELECT tap.aged('logs', $$, name => 'detaching', leaves => 'detach'$$);
SELECT tap.finds('detaching', '^warning .*cannot be detached.*retention_pause', 'no fix deletes what was to be detached');

CREATE TABLE watched (at timestamptz);
SELECT retention_add_policy('watched', time_column => 'at', expire_after => '1 day', after_write => true) \gset
CREATE VIEW lost_trigger AS SELECT fix FROM retention_check('watched') WHERE problem ~ 'trigger';
DROP TRIGGER retention_after_write ON watched;
SELECT lives_ok((TABLE lost_trigger), 'a trigger that was dropped has a fix');
ALTER TABLE watched DISABLE TRIGGER USER;
SELECT lives_ok((TABLE lost_trigger), 'so has one that was disabled');
SELECT is_empty('TABLE lost_trigger', 'and they work');

CREATE TABLE cased (closed boolean, a timestamptz, b timestamptz);
SELECT retention_add_policy('cased', time_column => 'CASE WHEN closed THEN a ELSE b END', expire_after => '1 day', manual => true) \gset
SELECT lives_ok(fix, 'an index on a CASE is offered') FROM retention_check('cased');
SELECT is_empty($$SELECT * FROM retention_check('cased')$$, 'and then found');
SELECT throws_ok($$SELECT retention_alter_policy('cased', only_where => '1 / 0 = 1')$$, '22012',
                 'a pass could not run only_where: division by zero', 'an error that is not about rights does not speak of them');

SELECT * FROM finish();
