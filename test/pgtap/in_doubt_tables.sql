-- Swaps by rename, holds under DDL, and what holds and policies ask of other tables' passes.
SELECT no_plan();
SET client_min_messages = error;

CREATE FUNCTION yearly(relation regclass) RETURNS text LANGUAGE sql AS
$$ SELECT retention_add_policy(relation, dataset_by => 'id', time_column => 'at', expire_after => '1 year') $$;
CREATE PROCEDURE make(VARIADIC names text[]) LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1..cardinality(names) LOOP
        EXECUTE format('CREATE TABLE %s (id int PRIMARY KEY, at timestamptz);
                        INSERT INTO %1$s SELECT generate_series(1, 3), ''2020-01-01''', names[i]);
    END LOOP;
END $$;
CREATE PROCEDURE swap(name text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TABLE %1$s_new AS TABLE %1$s; ALTER TABLE %1$s RENAME TO %1$s_old;
                    ALTER TABLE %1$s_new RENAME TO %1$s', name);
END $$;
CREATE FUNCTION health(name text) RETURNS text LANGUAGE sql AS
$$ SELECT concat_ws(': ', state, problem) FROM retention_health WHERE policy = name $$;

-- Swaps
CALL make('hits', 'notes', 'confirmed', 'gone', 'renamed', 'timed', 'source', 'target');
SELECT yearly('hits'), retention_add_related('hits', 'notes', join_on => 'id'), retention_set_override('hits', '{"id": 2}', forever => true),
       retention_hold('hits', 'case', 'hits.id = 1') AS held \gset
CALL swap('notes');
SELECT matches(health('hits'), '^broken.*public.notes .*public.notes_old', 'a related table is swapped');
CALL swap('hits');
SELECT matches(health('hits'), '^broken.*public.hits .*public.hits_old', 'a swap breaks the policy, naming both');
SELECT refuses($$SELECT purged('hits')$$, 'taken the name', 'and no pass runs');
SELECT refuses($$SELECT retention_add_policy('hits', time_column => 'at', expire_after => '1 day')$$, 'different', 'another definition needs replace');
SELECT yearly('hits') \gset
SELECT is(purged('hits'), 1, 'adding it moves it');
SELECT is(concat_ws('|', remaining('hits'), remaining('notes'), remaining('hits_old'), remaining('notes_old')), '1 2|1 2|1 2 3|1 2 3',
          'with its related table, its override and the hold');
SELECT is(remaining('retention_holds', 'relation::text'), 'hits hits_old', 'both tables are held');
DROP TABLE hits_old;
SELECT is(remaining('retention_holds', 'hold_id'), :'held', 'the hold outlives the old table');

SELECT yearly('confirmed'), yearly('gone'), retention_set_override('gone', '{"id": 2}', forever => true), yearly('renamed'),
       retention_drop_table_after('timed', '0 seconds'),
       retention_add_policy('source', time_column => 'at', expire_after => '1 year', move_to => 'target') \gset
CALL swap('confirmed');
SELECT retention_alter_policy('confirmed', batch_rows => 10) \gset
SELECT is(purged('confirmed') || remaining('confirmed'), '31 2 3', 'an alter confirms the old table');
CALL swap('gone');
DROP TABLE gone_old;
SELECT matches(health('gone'), '^broken.*dropped', 'dropping the backup does not hide the swap');
SELECT yearly('gone') \gset
SELECT is(purged('gone'), 2, 'and the override survives it');
CALL swap('gone');
SELECT retention_add_policy('gone', name => 'anew', time_column => 'at', expire_after => '1 year') \gset
DROP TABLE gone_old;
SELECT is(remaining($$retention_policies WHERE relation = 'gone'::regclass$$, 'policy'), 'anew', 'unless the new table has its own policy');
ALTER TABLE renamed RENAME TO other;
SELECT is(purged('renamed'), 3, 'a plain rename is followed');
CALL swap('timed');
SELECT matches(health('timed_ttl'), '^broken.*timed_old', 'a TTL does not drop the backup');
CALL swap('target');
SELECT matches(health('source'), '^broken.*target_old', 'nor does a move fill one');

CREATE SCHEMA attic;
CALL make('stored');
SELECT yearly('stored'), retention_hold('stored', 'case', 'id = 1') \gset
ALTER TABLE stored SET SCHEMA attic;
CALL make('stored');
SELECT matches(health('stored'), '^broken.*attic.stored', 'a swap by schema');
SELECT yearly('stored') \gset
SELECT is(purged('stored'), 2, 'the hold binds a table that is created under the name');

-- A table that was renamed earlier
CREATE SCHEMA early;
CALL make('first', 'child', 'brief', 'undone', 'early.moved', 'early.stays');
SELECT yearly('first'), retention_add_related('first', 'child', join_on => 'id'), retention_drop_table_after('brief', '0 seconds'),
       yearly('undone'), yearly('early.moved'), yearly('early.stays') \gset
ALTER TABLE first RENAME TO second;
ALTER TABLE child RENAME TO kid;
ALTER TABLE brief RENAME TO briefer;
ALTER TABLE early.moved SET SCHEMA public;
ALTER SCHEMA early RENAME TO late;
CALL swap('kid');
SELECT matches(health('first'), '^broken.*public.kid .*public.kid_old', 'a related table is renamed, and later swapped');
CALL swap('second');
SELECT refuses($$SELECT purged('first')$$, 'public.second has taken the name', 'so is a policy''s table');
SELECT retention_add_policy('second', name => 'first', dataset_by => 'id', time_column => 'at', expire_after => '1 year') \gset
SELECT is(purged('first') || remaining('kid') || '|' || remaining('second_old'), '3|1 2 3', 'adding it moves it');
CALL swap('briefer');
SELECT matches(health('brief_ttl'), '^broken.*briefer_old', 'and one with a TTL');
ALTER TABLE moved SET SCHEMA attic;
CALL make('moved');
DROP TABLE attic.moved;
SELECT matches(health('early.moved'), '^broken.*dropped after public.moved', 'a move to another schema, then a swap and a drop');
ALTER SCHEMA late RENAME TO later;
CREATE SCHEMA late;
CALL make('late.stays');
SELECT matches(health('early.stays'), '^broken.*late.stays .*later.stays', 'a schema is renamed, and later swapped');
ALTER TABLE undone RENAME TO undone_old;
ALTER TABLE undone_old RENAME TO undone;
CALL make('undone_old');
SELECT is(purged('undone'), 3, 'a rename that is undone leaves no name behind');

CALL make('dumped');
SELECT yearly('dumped') \gset
DELETE FROM _retention.policy_binding WHERE policy = 'dumped';
CALL swap('dumped');
SELECT retention_resume() \gset
SELECT refuses($$SELECT purged('dumped')$$, 'taken the name', 'a swap between a restore and the resume');
SELECT yearly('dumped') \gset
SELECT is(purged('dumped') || remaining('dumped_old'), '31 2 3', 'is ended like any other');

CREATE SCHEMA shop_a;
CREATE SCHEMA shop_b;
CALL make('shop_a.carts', 'shop_b.carts');
SELECT retention_use_as_template(yearly('shop_a.carts'), 'shop_*') \gset
ALTER SCHEMA shop_b RENAME TO old_shop;
CREATE SCHEMA shop_b;
CALL make('shop_b.carts');
SELECT retention_alter_policy('shop_a.carts', batch_rows => 10) \gset
SELECT refuses($$SELECT purged('shop_b.carts')$$, 'taken the name', 'a change of its template does not confirm a copy''s backup');

-- Dropping and detaching
CREATE TABLE parts (id int, at timestamptz) PARTITION BY LIST (id);
CREATE TABLE parts_1 (at timestamptz, id int);
ALTER TABLE parts ATTACH PARTITION parts_1 FOR VALUES IN (1, 2);
CREATE TABLE parts_2 PARTITION OF parts FOR VALUES IN (3);
INSERT INTO parts SELECT generate_series(1, 3), '2020-01-01';
SELECT retention_hold('parts', 'leaves', 'parts.id <> 2') \gset
ALTER TABLE parts DETACH PARTITION parts_1;
ALTER TABLE parts DETACH PARTITION parts_2 CONCURRENTLY;
SELECT yearly('parts_1'), yearly('parts_2') \gset
SELECT is(purged('parts_1') || remaining('parts_1'), '11', 'a detached leaf takes the hold along');
SELECT is(purged('parts_2'), 0, 'also CONCURRENTLY');
CREATE TABLE parts_3 PARTITION OF parts DEFAULT;
DROP TABLE parts_3;
DROP TABLE parts;
SELECT is(remaining($$retention_audit WHERE action = 'release' AND reason = 'leaves'$$, 'relation'), 'public.parts public.parts_3',
          'a drop is audited as a release, also that of a leaf');

-- Tables that a condition reads
CALL make('mails', 'direct', 'viewed', 'called', 'expiring');
CREATE VIEW a_view AS TABLE viewed;
CREATE FUNCTION is_called(n int) RETURNS boolean LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN EXISTS (SELECT FROM called WHERE id = -n); END $$;
SELECT yearly('direct'), yearly('viewed'), yearly('called'), yearly('mails'), retention_drop_table_after('expiring', '0 seconds'),
       retention_hold('mails', 'own', 'id IN (SELECT min(id) FROM mails)'),
       retention_hold('mails', 'case', '-id IN (SELECT id FROM direct UNION SELECT id FROM a_view UNION SELECT id FROM expiring) OR is_called(id)') AS held \gset
SELECT is(purged(name), 0, name || ': a table that a hold reads stays') FROM unnest('{direct,viewed,called}'::text[]) name;
SELECT matches(health('direct'), 'hold ' || :held, 'and health names the hold');
SELECT is(skipped_count, 3::bigint, 'a TTL waits too') FROM retention_apply('expiring_ttl');
SELECT is(purged('mails'), 2, 'a condition may read its own table');
SELECT retention_release(:held) \gset
SELECT is(purged('direct'), 3, 'until the hold is released');

CALL make('joined', 'followers', 'cascading', 'cascaded', 'moving', 'reporting');
CREATE TABLE arrivals (LIKE moving);
CREATE TABLE reports (id int);
ALTER TABLE cascaded ADD FOREIGN KEY (id) REFERENCES cascading ON DELETE CASCADE;
SELECT yearly('joined'), retention_add_related('joined', 'followers', join_on => 'id'), yearly('cascading'),
       retention_add_policy('moving', time_column => 'at', expire_after => '1 year', move_to => 'arrivals'),
       yearly('reporting'), retention_alter_policy('reporting', on_purge => 'INSERT INTO reports SELECT id FROM purged'),
       retention_hold('mails', 'case', 'id IN (SELECT id FROM followers UNION SELECT id FROM cascaded
                                               EXCEPT SELECT id FROM arrivals EXCEPT SELECT id FROM reports)') AS held \gset
CREATE VIEW writers (name) AS SELECT unnest('{joined,cascading,moving,reporting}'::text[]);
SELECT is(purged(name), 0, name || ': no pass changes such a table from another') FROM writers;
SELECT matches(health('moving'), 'hold ' || :held, 'health names that hold too');
SELECT retention_release(:held) \gset
SELECT is(purged(name), 3, name || ': while the hold is in force') FROM writers;

-- Cascades into a table that has a policy
CALL make('sales', 'lines', 'invoices');
DELETE FROM invoices WHERE id > 1;
ALTER TABLE lines ADD FOREIGN KEY (id) REFERENCES sales ON DELETE CASCADE;
ALTER TABLE invoices ADD FOREIGN KEY (id) REFERENCES lines ON DELETE CASCADE;
SELECT yearly('sales'), retention_add_policy('invoices', time_column => 'at', expire_after => '10 years') \gset
SELECT is(purged('sales') || remaining('invoices'), '21', 'a cascade does not cut another policy short');
SELECT is(reason, 'referenced', 'its unit is referenced') FROM retention_preview('sales', t0());
SELECT lives_ok(substring(detail FROM 'run (SELECT .*)\)$'), 'detail gives the calls') FROM retention_passes WHERE policy = 'sales';
SELECT is(purged('sales') || remaining('invoices'), '1', 'that let the rows go');

-- forever
CALL make('logs', 'owners');
SELECT yearly('logs'), retention_set_override('logs', '{"id": 1}', forever => true), retention_set_override('logs', '{"id": null}', forever => true),
       retention_add_policy('logs', name => 'short', time_column => 'at', expire_after => '7 days'),
       retention_add_policy('logs', name => 'parted', partition_by => 'at', expire_after => '7 days'),
       yearly('owners'), retention_add_related('owners', 'logs', join_on => 'id'), retention_drop_table_after('logs', '0 seconds') \gset
SELECT is(reason, 'override', 'forever keeps a partition of another policy') FROM retention_preview('parted', t0());
SELECT is((row_count, skipped_count)::text, '(2,0)', 'and its rows, which are not skipped') FROM retention_apply('short');
SELECT is(purged('owners') || remaining('owners'), '21', 'also as related rows');
SELECT matches(detail, 'forever', 'and from a TTL') FROM retention_apply('logs_ttl');
SELECT retention_remove_override('logs', '{"id": 1}') \gset
SELECT is(purged('short'), 1, 'until it is removed');

CALL make('calls', 'senders');
CREATE TABLE old_calls (LIKE calls);
CREATE TABLE old_senders (LIKE senders);
SELECT yearly('calls'), retention_set_override('calls', '{"id": 1}', forever => true),
       retention_add_policy('senders', time_column => 'at', expire_after => '1 year', move_to => 'old_senders'),
       retention_add_related('senders', 'calls', join_on => 'id', discard => true),
       retention_add_policy('calls', name => 'mover', time_column => 'at', expire_after => '1 year', move_to => 'old_calls') \gset
SELECT is(purged('senders') || remaining('calls'), '21', 'forever binds a move that would discard the rows');
SELECT is(purged('mover') || remaining('old_calls'), '11', 'but not one that keeps them');

CREATE TABLE ranged (id int, at timestamptz) PARTITION BY RANGE (at);
CREATE TABLE ranged_1 PARTITION OF ranged FOR VALUES FROM ('2020-01-01') TO ('2021-01-01');
CREATE TABLE ranged_2 PARTITION OF ranged FOR VALUES FROM ('2021-01-01') TO (MAXVALUE);
INSERT INTO ranged VALUES (1, '2020-02-02'), (2, '2020-02-02');
SELECT yearly('ranged'), retention_set_override('ranged', '{"id": 1}', forever => true), yearly('ranged_1'),
       retention_add_policy('ranged', name => 'dropper', expire_after => '1 year') \gset
SELECT is(purged('dropper') || ' ' || purged('ranged_1') || ' ' || remaining('ranged'), '1 0 1', 'it keeps a leaf, also from the leaf''s own policy');

SELECT * FROM finish();
