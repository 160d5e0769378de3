-- Owners manage their policies, and passes run as the owner.
\ir ../lib/agreement.sql
SELECT no_plan();

CREATE ROLE ann;
CREATE ROLE bob;
CREATE ROLE deputy IN ROLE ann;
CREATE ROLE watcher IN ROLE pg_monitor;
CREATE SCHEMA ann AUTHORIZATION ann;
CREATE SCHEMA bob AUTHORIZATION bob;
GRANT USAGE ON SCHEMA ann, bob TO PUBLIC;
CREATE VIEW seen AS SELECT concat_ws(' ', (SELECT 'policies' FROM retention_policies LIMIT 1), (SELECT 'audit' FROM retention_audit LIMIT 1),
    (SELECT 'passes' FROM retention_passes LIMIT 1), (SELECT 'holds' FROM retention_holds LIMIT 1), (SELECT 'related' FROM retention_related LIMIT 1)) AS views;
GRANT SELECT ON seen TO PUBLIC;

SET ROLE ann;
CREATE TABLE ann.visits (id int PRIMARY KEY, site int, at timestamptz);
CREATE TABLE ann.pages (id int REFERENCES ann.visits INITIALLY DEFERRED);
CREATE PROCEDURE ann.refill() LANGUAGE sql AS $$
    INSERT INTO ann.visits SELECT n, 1, tap.ago(9) FROM generate_series(1, 3) n ON CONFLICT DO NOTHING
$$;
CALL ann.refill();
INSERT INTO ann.pages VALUES (1);
SELECT retention_add_policy('ann.visits', name => 'visits', dataset_by => 'site', time_column => 'at', expire_after => '1d', batch_rows => 1),
       retention_add_related('visits', 'ann.pages'), retention_hold('ann.visits', 'mine', 'id = 3') AS hold \gset
CALL takes('visits', 'rows=2 related=1 skipped=1', '3', 'an owner needs no grants');
SELECT is(views, 'policies audit passes holds related', 'and sees its rows in the views') FROM seen;
GRANT ALL ON ann.visits TO bob;
SET ROLE deputy;
SELECT is(applied('visits'), 'skipped=1', 'so does a member of the owner''s role');
SET ROLE watcher;
SELECT is(views, 'passes', 'pg_monitor sees passes, but no data') FROM seen;

SET ROLE bob;
SELECT is(views, '', 'others see nothing, whatever they may do to the table') FROM seen;
SELECT refuses('SELECT ' || call, 'owner', call)
FROM unnest(ARRAY[$$retention_add_policy('ann.visits', name => 'b')$$, $$retention_alter_policy('visits', keep_last => 1)$$,
                  $$retention_remove_policy('visits', true)$$, $$retention_pause('visits')$$, $$retention_resume('visits')$$,
                  $$retention_apply('visits')$$, $$retention_apply('visits', true)$$, $$retention_preview('visits')$$,
                  $$retention_set_override('visits', '{"site": 1}', 1)$$, $$retention_remove_override('visits', '{"site": 1}')$$,
                  $$retention_add_related('visits', 'ann.pages')$$, $$retention_remove_related('visits', 'ann.pages')$$,
                  $$retention_hold('ann.visits', 'x')$$, format('retention_release(%s)', :hold)]) call;
SELECT is_empty('SELECT FROM retention_apply()', '* means the caller''s policies');
SELECT retention_pause() \gset
SELECT is_empty($$SELECT oid::regclass FROM pg_class WHERE relnamespace = '_retention'::regnamespace AND relkind = 'r'
                  AND relname <> 'dump' AND has_table_privilege(oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE')$$, 'the private tables are private');
CREATE TABLE bob.links (id int);
CREATE TABLE bob.cold (LIKE ann.visits);
CREATE TABLE bob.refs (id int REFERENCES ann.visits);
RESET ROLE;
SELECT ok(NOT paused AND owner = 'ann', 'also when pausing') FROM retention_policies;

-- A superuser's call has only the owner's rights.
SELECT refuses($$SELECT retention_add_related('visits', 'bob.links', 'id')$$, 'ann.*links', 'the owner needs rights on a related table');
SELECT refuses($$SELECT retention_add_policy('ann.visits', keep_last => 1, move_to => 'bob.cold')$$, 'move_to.*cold', 'on a target');
SELECT refuses($$SELECT retention_alter_policy('visits', keep_if => 'id IN (TABLE bob.links)')$$, 'keep_if.*links', 'and on what an expression reads');
GRANT SELECT, DELETE ON bob.links TO ann;
SELECT retention_add_related('visits', 'bob.links', 'id') \gset
CALL ann.refill();
INSERT INTO bob.links VALUES (1), (2);
INSERT INTO bob.refs VALUES (2);
CALL takes('visits', 'rows=1 related=1 skipped=2', '2 3', 'SELECT and DELETE suffice, and a referencing table needs none');
TRUNCATE bob.refs;
REVOKE DELETE ON bob.links FROM ann;
SELECT refuses($$SELECT applied('visits')$$, 'permission denied.*links', 'a right that is revoked fails the pass');
GRANT DELETE ON bob.links TO ann;
ALTER TABLE bob.links ENABLE ROW LEVEL SECURITY;
SELECT refuses($$SELECT applied('visits')$$, 'row-level security', 'so does row security on another owner''s table');
SELECT retention_remove_related('visits', 'bob.links') \gset
ALTER TABLE ann.visits ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CALL takes('visits', 'rows=1 skipped=1', '3', 'a pass sees its owner''s rows under forced row security');

CREATE TABLE ann.trail (who text);
ALTER TABLE ann.trail OWNER TO ann;
CREATE FUNCTION ann.trace() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO trail VALUES (TG_NAME || ':' || current_user);
    RETURN NULL;
END $$;
CREATE TRIGGER at_once AFTER DELETE ON ann.visits FOR EACH ROW EXECUTE FUNCTION ann.trace();
CREATE CONSTRAINT TRIGGER deferred AFTER DELETE ON ann.visits INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION ann.trace();
CREATE TABLE trail (who text);
GRANT ALL ON trail TO ann;
CREATE TEMP TABLE trail (who text);
SET search_path = ann, public, tap;
SELECT retention_remove_policy('visits') \gset
SELECT retention_add_policy('ann.visits', name => 'visits', time_column => 'at', expire_after => '1d') \gset
RESET search_path;
CALL ann.refill();
SELECT applied('visits') \gset
CALL ann.refill();
CALL retention_apply_batched('visits', t0());
SELECT results_eq('SELECT who, count(*) FROM ann.trail GROUP BY 1 ORDER BY 1', $$VALUES ('at_once:ann', 4::bigint), ('deferred:ann', 4)$$,
                  'triggers run as the owner, under the stored search_path, whoever starts the pass');
SELECT is(run_by, current_user::text, 'the audit says who did') FROM last_audit;

CALL ann.refill();
SELECT retention_alter_policy('visits', keep_if => $$set_config('role', 'none', false) IS NULL$$) \gset
SELECT refuses($$SELECT applied('visits')$$, 'security', 'an expression cannot leave the owner''s role');

RESET ROLE;
CREATE ROLE scribe IN ROLE pg_write_all_data, pg_read_all_data;
SET ROLE scribe;
SELECT refuses(format('DELETE FROM %s', oid::regclass), 'permission denied', 'pg_write_all_data cannot write ' || relname)
FROM pg_class WHERE relnamespace = '_retention'::regnamespace AND relkind = 'r';
RESET ROLE;

CREATE ROLE clerk;
CREATE SCHEMA books AUTHORIZATION clerk;
SET ROLE clerk;
CREATE TABLE books.entries (id int PRIMARY KEY, at timestamptz);
CREATE TABLE books.queries (entry int REFERENCES books.entries ON DELETE CASCADE);
INSERT INTO books.entries VALUES (1, '2020-01-01');
REVOKE UPDATE ON books.entries, books.queries FROM clerk;
SELECT retention_add_policy('books.entries', time_column => 'at', expire_after => '1d', keep_if => 'id IN (TABLE books.queries)') \gset
SELECT is(purged('books.entries'), 1, 'a purge that locks its rows needs no right to update them');

CREATE FUNCTION books.tag() RETURNS text IMMUTABLE LANGUAGE plpgsql AS
$$ BEGIN IF current_user <> 'clerk' THEN RAISE 'ran as %', current_user; END IF; RETURN 'x'; END $$;
CREATE TABLE books.notes (id int, at timestamptz, body text);
SELECT retention_add_policy('books.notes', time_column => 'at', expire_after => '1d', only_where => 'body IS NULL',
                            archive_set => 'body = books.tag() || id') \gset
RESET ROLE;
ALTER TABLE books.notes OWNER TO CURRENT_USER;
SELECT refuses($$SELECT retention_preview('books.notes')$$, 'has not approved', 'binding a policy runs none of the old owner''s code');

RESET ROLE;
CREATE ROLE outsider;
CREATE SCHEMA closed;
CREATE TABLE spread (id int, at date) PARTITION BY RANGE (at);
CREATE TABLE closed.spread_1 PARTITION OF spread FOR VALUES FROM ('2020-01-01') TO ('2020-02-01');
CREATE TABLE closed.spread_2 PARTITION OF spread FOR VALUES FROM ('2020-02-01') TO (MAXVALUE);
INSERT INTO spread VALUES (1, '2020-01-01'), (2, '2020-02-01'), (3, now() + interval '1 day');
ALTER TABLE spread OWNER TO outsider;
ALTER TABLE closed.spread_1 OWNER TO outsider;
ALTER TABLE closed.spread_2 OWNER TO outsider;
SELECT retention_add_policy('spread', expire_after => '1 year') \gset
CALL takes('spread', 'rows=2', '3', 'leaves in a schema that their owner may not use are emptied through the parent');

SELECT * FROM finish();
