-- Holds that cascade, holds that bind everyone, and minimum periods, for a plain owner.
SELECT no_plan();
CREATE ROLE enforce_owner;
CREATE ROLE enforce_other;
GRANT CREATE ON SCHEMA public TO enforce_owner, enforce_other;
SET client_min_messages = error;

CREATE FUNCTION barred(statement text) RETURNS text LANGUAGE sql AS
$$ SELECT throws_ok(statement, '23001', NULL, 'refused: ' || statement) $$;
CREATE FUNCTION works(statement text) RETURNS text LANGUAGE sql AS $$ SELECT lives_ok(statement, statement) $$;
CREATE FUNCTION ids(relation regclass) RETURNS text LANGUAGE plpgsql AS $$
DECLARE result text;
BEGIN
	EXECUTE format('SELECT string_agg(id::text, '' '' ORDER BY id) FROM %s', relation) INTO result;
	RETURN result;
END $$;
CREATE FUNCTION pass(relation regclass, period text) RETURNS integer LANGUAGE sql AS $$
SELECT row_count::integer FROM retention_apply(retention_add_policy(relation, time_column => 'at', expire_after => period)) $$;
CREATE VIEW guards AS SELECT tgrelid::regclass FROM pg_trigger WHERE tgfoid = '_retention.enforce()'::regprocedure;
GRANT SELECT ON guards TO PUBLIC;
SET ROLE enforce_owner;

-- One table.
CREATE TABLE boxes (id int PRIMARY KEY);
CREATE TABLE docs (id int PRIMARY KEY, box int REFERENCES boxes ON DELETE CASCADE, client int, body text);
INSERT INTO boxes VALUES (1), (2);
INSERT INTO docs VALUES (1, 1, 1), (2, 2, 2), (3, 2, 3), (4, 2, 4);
SELECT retention_hold('docs', 'case', 'client = 1', enforce => true) AS hold \gset
SELECT retention_hold('docs', 'case', 'client = 3', enforce => true) AS second \gset
SELECT throws_like('DELETE FROM docs WHERE id = 1', '%hold ' || :hold, 'the error names the hold');
SELECT barred(s) FROM unnest(ARRAY[
	'DELETE FROM boxes WHERE id = 1', 'UPDATE docs SET client = NULL', 'UPDATE docs SET client = 3 WHERE id = 1',
	'INSERT INTO docs VALUES (1) ON CONFLICT (id) DO UPDATE SET client = 9',
	'TRUNCATE boxes CASCADE', 'DROP TABLE docs', 'DROP OWNED BY enforce_owner',
	'ALTER TABLE docs DISABLE TRIGGER USER', 'ALTER TABLE docs DISABLE TRIGGER retention_hold_truncate',
	'ALTER TABLE docs ENABLE REPLICA TRIGGER retention_hold', 'DROP TRIGGER retention_hold ON docs',
	'ALTER TRIGGER retention_hold ON docs RENAME TO other',
	'CREATE OR REPLACE TRIGGER retention_hold AFTER DELETE ON docs FOR EACH ROW WHEN (false) EXECUTE FUNCTION _retention.enforce()',
	'ALTER TABLE docs DROP client', 'ALTER TABLE docs RENAME client TO c', 'ALTER TABLE docs ALTER client TYPE int USING 0']) s;
SELECT barred('MERGE INTO docs USING boxes b ON b.id = box WHEN MATCHED THEN DELETE')
WHERE current_setting('server_version_num')::int >= 150000;
SELECT works(s) FROM unnest(ARRAY[
	'UPDATE docs SET body = ''edited''', 'DELETE FROM docs WHERE id = 4', 'ALTER TABLE docs DROP body, ADD note text',
	'ALTER TABLE docs ALTER box TYPE bigint', 'ALTER TABLE docs ENABLE TRIGGER USER', 'CLUSTER docs USING docs_pkey']) s;
RESET ROLE;
SET session_replication_role = replica;
SELECT barred(s) FROM unnest(ARRAY['DELETE FROM docs', 'TRUNCATE docs', 'DROP TABLE docs', 'DROP EXTENSION retention CASCADE']) s;
RESET session_replication_role;
SET ROLE enforce_owner;
SELECT results_eq('SELECT cascade, enforce, period IS NULL FROM retention_holds LIMIT 1', 'VALUES (false, true, true)', 'the view');
SELECT retention_release(:hold) \gset
SELECT works('DELETE FROM docs WHERE id = 1');
SELECT barred('DELETE FROM docs');
SELECT retention_release(:second) \gset
SELECT is_empty('TABLE guards', 'the triggers go with the last hold');

-- Sets of holds, and conditions that read tables.
INSERT INTO docs SELECT i, 2, i, 'n' || i FROM generate_series(10, 40) i;
CREATE TABLE wanted (id) AS VALUES (35);
SELECT count(retention_hold('docs', 'set', 'client = ' || i, enforce => true)),
	count(retention_hold('docs', 'pairs', format('id = %s AND note = ''n%1$s''', i + 10), enforce => true)) FROM generate_series(10, 19) i \gset
SELECT retention_hold('docs', 'list', 'id IN (TABLE wanted)', enforce => true),
	retention_hold('docs', 'newest', 'id = (SELECT max(id) FROM docs)', enforce => true) AS newest \gset
SELECT barred(s) FROM unnest(ARRAY['DELETE FROM docs WHERE id = 15', 'UPDATE docs SET client = 16 WHERE id = 15',
	'DELETE FROM docs WHERE id = 25', 'DELETE FROM docs WHERE id = 35', 'DELETE FROM docs WHERE id = 40']) s;
SELECT works('DELETE FROM docs WHERE id BETWEEN 30 AND 34');
SELECT works('INSERT INTO wanted VALUES (36); DELETE FROM wanted WHERE id = 35');
SELECT count(retention_release(hold_id)) FROM retention_holds \gset
SELECT retention_hold('docs', 'over', until => now() - interval '1 s', enforce => true) \gset
SELECT works('DROP TABLE docs');

-- A cascade: a tree, a cycle, a related table, and tables that come later.
CREATE TABLE tenants (id int PRIMARY KEY);
CREATE TABLE tickets (id int PRIMARY KEY, tenant int REFERENCES tenants ON UPDATE CASCADE, parent int REFERENCES tickets, title text);
CREATE TABLE tags (id int, kind text, target int, at timestamptz DEFAULT '2020-01-01');
INSERT INTO tenants VALUES (1), (2);
INSERT INTO tickets VALUES (1, 1, 4), (2, 2, NULL), (3, NULL, 1), (4, NULL, 3), (5, NULL, 5);
INSERT INTO tags VALUES (1, 'ticket', 4), (2, 'ticket', 2), (3, 'other', 4);
SELECT retention_hold('tenants', 'lawsuit', 'id = 1', cascade => true, enforce => true) AS hold \gset
SELECT retention_add_policy('tickets'), retention_add_related('tickets', 'tags', 'target = id', 'kind = ''ticket''') \gset
CREATE TABLE replies (id int, ticket int REFERENCES tickets, at timestamptz DEFAULT '2020-01-01') PARTITION BY LIST (id);
CREATE TABLE replies_all PARTITION OF replies DEFAULT;
INSERT INTO replies VALUES (1, 4), (2, 2), (3, 5), (4, NULL);
SELECT barred(s) FROM unnest(ARRAY['DELETE FROM replies WHERE id = 1', 'DELETE FROM tags WHERE id = 1',
	'UPDATE tags SET kind = ''other''', 'UPDATE tickets SET tenant = 2 WHERE id = 1', 'UPDATE replies SET ticket = 2',
	'TRUNCATE replies', 'DROP TABLE replies', 'DROP TABLE replies_all', 'ALTER TABLE replies DROP CONSTRAINT replies_ticket_fkey',
	'ALTER TABLE tickets DROP CONSTRAINT tickets_pkey CASCADE', 'ALTER TABLE replies DETACH PARTITION replies_all',
	'SELECT retention_remove_related(''tickets'', ''tags'')', 'SELECT retention_remove_policy(''tickets'')']) s;
SELECT works('UPDATE tickets SET title = ''edited''; UPDATE replies SET ticket = 3 WHERE id = 1');
SELECT is(pass('replies', '1 year'), 3, 'a pass takes the rows that lead to no held row');
SELECT is(pass('tags', '1 year'), 2, 'also of a related table');
SELECT is(ids('replies') || '/' || ids('tags'), '1/1', 'and leaves the others');
SELECT matches(detail, 'hold ' || :hold, 'naming the hold') FROM retention_passes WHERE policy = 'replies';
SELECT retention_release(:hold), retention_hold('tenants', 'quiet', cascade => true) AS hold \gset
SELECT is(pass('replies', '1 year'), 0, 'a cascade that is not enforced binds passes');
SELECT works('DELETE FROM replies');
SELECT retention_release(:hold) \gset

-- Changing the key by which a cascade reaches rows.
CREATE TABLE firms (id int PRIMARY KEY, code int UNIQUE, tag int UNIQUE, ref int UNIQUE, name text);
CREATE TABLE sites (id int, firm int REFERENCES firms DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE desks (id int, code int REFERENCES firms (code));
CREATE TABLE vans (id int, tag int REFERENCES firms (tag) ON UPDATE CASCADE);
CREATE TABLE shops (ref int PRIMARY KEY REFERENCES firms (ref) ON UPDATE CASCADE);
CREATE TABLE tills (ref int REFERENCES shops DEFERRABLE INITIALLY DEFERRED);
INSERT INTO firms VALUES (1, 1, 1, 1, 'held'), (2, 2, 2, 2, 'free');
INSERT INTO sites VALUES (1, 1); INSERT INTO desks VALUES (1, 1); INSERT INTO vans VALUES (1, 1);
INSERT INTO shops VALUES (1); INSERT INTO tills VALUES (1);
SET CONSTRAINTS ALL IMMEDIATE;
SELECT retention_hold('firms', 'case', $$name = 'held'$$, cascade => true, enforce => true) AS hold \gset
CREATE FUNCTION drop_vans() RETURNS void LANGUAGE sql AS 'DELETE FROM vans';
SELECT barred(s) FROM unnest(ARRAY[
	'SET CONSTRAINTS ALL DEFERRED; UPDATE firms SET id = 9 WHERE id = 1; DELETE FROM sites; UPDATE firms SET id = 1 WHERE id = 9',
	'WITH u AS (UPDATE firms SET code = 9 WHERE id = 1 RETURNING 1) UPDATE firms SET code = 1 FROM u WHERE id = 2',
	'WITH u AS (UPDATE firms SET tag = 9 WHERE id = 1 RETURNING 1) SELECT drop_vans() FROM u',
	'SET CONSTRAINTS ALL DEFERRED; UPDATE firms SET ref = 9 WHERE id = 1; DELETE FROM tills; UPDATE firms SET ref = 1 WHERE id = 1']) s;
SELECT works('UPDATE firms SET id = 3, code = 3 WHERE id = 2; UPDATE firms SET tag = tag + 10');
SELECT is(tag, 11, 'a held row follows its parent''s key') FROM vans;
SELECT barred('DELETE FROM vans');
CREATE TABLE signs (firm int REFERENCES firms ON UPDATE SET NULL);
INSERT INTO firms VALUES (4, 4, 4, 4, 'held');
SELECT works('UPDATE firms SET id = 5, code = 5 WHERE id = 4');
SELECT works('WITH u AS (UPDATE firms SET id = 7 WHERE id = 1) UPDATE sites SET firm = 7');
INSERT INTO signs VALUES (5);
SELECT barred(s) FROM unnest(ARRAY['DELETE FROM sites', 'UPDATE firms SET id = 6 WHERE id = 5',
	'WITH u AS (UPDATE firms SET id = 8 WHERE id = 7) DELETE FROM sites']) s;
SELECT retention_release(:hold) \gset

-- The same where the row moves to another leaf.
CREATE TABLE clubs (id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE clubs_low PARTITION OF clubs FOR VALUES FROM (0) TO (10);
CREATE TABLE clubs_high PARTITION OF clubs DEFAULT;
CREATE TABLE players (club int REFERENCES clubs ON UPDATE CASCADE ON DELETE CASCADE);
CREATE TABLE fans (club int REFERENCES clubs ON UPDATE SET NULL ON DELETE SET NULL);
INSERT INTO clubs VALUES (1), (2), (3); INSERT INTO players VALUES (1); INSERT INTO fans VALUES (2);
SELECT retention_hold('clubs', 'case', cascade => true, enforce => true) AS hold \gset
SELECT works('UPDATE clubs SET id = 13 WHERE id = 3');
CREATE TABLE locals (club int REFERENCES clubs_low ON UPDATE CASCADE ON DELETE CASCADE);
CREATE TABLE teams (club int PRIMARY KEY REFERENCES clubs ON UPDATE CASCADE ON DELETE CASCADE);
CREATE TABLE shirts (club int REFERENCES teams ON UPDATE SET NULL ON DELETE SET NULL);
CREATE FUNCTION drop_players() RETURNS void LANGUAGE sql AS 'DELETE FROM players';
INSERT INTO clubs VALUES (4), (5); INSERT INTO locals VALUES (4); INSERT INTO teams VALUES (5); INSERT INTO shirts VALUES (5);
SELECT barred(s) FROM unnest(ARRAY['UPDATE clubs SET id = 12 WHERE id = 2', 'UPDATE clubs SET id = 14 WHERE id = 4', 'UPDATE clubs SET id = 15 WHERE id = 5',
	'WITH u AS (UPDATE clubs SET id = 11 WHERE id = 1 RETURNING 1) SELECT drop_players() FROM u']) s;
SELECT CASE WHEN current_setting('server_version_num')::int >= 150000 THEN works(s) ELSE barred(s) END
FROM unnest(ARRAY['UPDATE clubs SET id = 11 WHERE id = 1']) s;
SELECT is(count(*), 1::bigint, 'the children of a row that moves stay') FROM players;
SELECT retention_release(:hold) \gset

-- The columns that a related table's only_where and join_on read.
CREATE TABLE posts (id int PRIMARY KEY, slug text UNIQUE);
CREATE TABLE likes (post int, kind text, note text);
CREATE TABLE links (slug text);
INSERT INTO posts VALUES (1, 'a'); INSERT INTO likes VALUES (1, 'Post'); INSERT INTO links VALUES ('A');
SELECT retention_add_policy('posts'), retention_add_related('posts', 'likes', 'post = id', $$kind = 'Post'$$),
	retention_add_related('posts', 'links', 'lower(links.slug) = posts.slug'),
	retention_hold('posts', 'case', 'id = 1', cascade => true, enforce => true) AS hold \gset
SELECT barred(s) FROM unnest(ARRAY['ALTER TABLE likes ALTER kind TYPE text USING lower(kind)', 'ALTER TABLE likes DROP kind',
	'ALTER TABLE likes RENAME kind TO k', 'ALTER TABLE likes ALTER post TYPE int USING 2',
	$$ALTER TABLE links ALTER slug TYPE text USING 'b'$$, $$ALTER TABLE posts ALTER slug TYPE text USING 'b'$$,
	'ALTER TABLE links RENAME slug TO s', 'ALTER TABLE posts RENAME slug TO s']) s;
SELECT works('ALTER TABLE likes ALTER note TYPE varchar; ALTER TABLE likes RENAME note TO remark');
SELECT barred($$UPDATE posts SET slug = 'b'$$);
SELECT works('ALTER TABLE likes RENAME post TO target');
SELECT barred(s) FROM unnest(ARRAY['DELETE FROM likes', 'DELETE FROM links']) s;
SELECT retention_release(:hold) \gset

-- A minimum period on a partitioned table.
CREATE TABLE bills (id int, at timestamptz) PARTITION BY RANGE (at);
CREATE TABLE bills_old PARTITION OF bills FOR VALUES FROM ('1990-01-01') TO ('2000-01-01');
CREATE TABLE bills_older PARTITION OF bills FOR VALUES FROM ('1980-01-01') TO ('1990-01-01');
SELECT retention_keep_at_least('bills', '5 years', 'AT ') AS hold \gset
CREATE TABLE bills_new PARTITION OF bills FOR VALUES FROM ('2000-01-01') TO ('2500-01-01');
CREATE TABLE bills_rest (at timestamptz, id int);
ALTER TABLE bills ATTACH PARTITION bills_rest DEFAULT;
INSERT INTO bills VALUES (1, '1995-01-01'), (2, now() - interval '7 years'), (3, now() - interval '2 years'), (4, NULL),
	(5, '1970-01-01 00:00Z'), (6, now() - interval '12 years'), (7, '1985-01-01'), (8, now());
SELECT is(retention_keep_at_least('bills', '10 years', 'at'), :hold::bigint, 'it may be lengthened');
SELECT is(period::text, '10 years', 'and the view says so') FROM retention_holds;
SELECT throws_like($$SELECT retention_keep_at_least('bills', '9 years', 'at')$$, '%shorter%', 'but not shortened');
SELECT throws_like($$SELECT retention_keep_at_least('bills', '10 years', 'at', enforce => false)$$, '%is enforced%', 'or relaxed');
SELECT throws_like($$SELECT retention_keep_at_least('bills', '1 year', 'nope')$$, '%nope%', 'an unknown column');
SELECT throws_like($$SELECT retention_keep_at_least('bills', '1 year', 'id', 'epoch')$$, '%does not hold epoch%', 'a wrong unit');
SELECT barred(s) FROM unnest(ARRAY['DELETE FROM bills WHERE id = 2', 'DELETE FROM bills_rest WHERE id = 4', 'DELETE FROM bills WHERE id = 5',
	'UPDATE bills SET at = ''1995-01-01'' WHERE id = 3', 'UPDATE bills SET at = ''2001-01-01'' WHERE id = 3',
	'TRUNCATE bills_new', 'DROP TABLE bills_new', 'DROP TABLE bills', 'ALTER TABLE bills DETACH PARTITION bills_rest']) s;
SELECT works(s) FROM unnest(ARRAY['UPDATE bills SET at = NULL WHERE id = 8',
	'ALTER TABLE bills DETACH PARTITION bills_older; DROP TABLE bills_older']) s;
SELECT barred($$UPDATE bills SET at = now() - interval '10 years 1 hour' WHERE id = 3$$);
SELECT works(s) FROM unnest(ARRAY[$$UPDATE bills SET at = at + interval '1 day' WHERE id = 3$$,
	$$UPDATE bills SET at = at - interval '1 year' WHERE id IN (3, 6)$$, $$UPDATE bills SET at = now() - interval '9 years' WHERE id = 8$$]) s;
SELECT is(pass('bills', '1 year'), 2, 'a pass takes what is past the minimum');
SELECT is(ids('bills'), '2 3 4 5 8', 'and no more');
SELECT is(to_regclass('bills_old'), NULL, 'it drops a leaf without held rows');
SELECT matches(method, 'sweep', 'and sweeps the rest') FROM retention_passes WHERE policy = 'bills';
SELECT is(overdue_seconds, 0::bigint, 'kept rows are not overdue') FROM retention_health WHERE policy = 'bills';
SET retention.fast_paths = off;
SELECT count(*) FROM retention_apply('bills') \gset
SELECT is(overdue_seconds, 0::bigint, 'nor in a planned pass') FROM retention_health WHERE policy = 'bills';
RESET retention.fast_paths;

-- A time in another format, and tables that inherit later.
CREATE TABLE slips (id int, at bigint);
INSERT INTO slips VALUES (1, extract(epoch FROM now() - interval '2 years') * 1000), (2, extract(epoch FROM now()) * 1000);
SELECT retention_keep_at_least('slips', '3 years', 'at', 'epoch_ms', 'tax law') AS slips \gset
SELECT is(reason, 'tax law', 'a minimum period has its reason') FROM retention_holds WHERE hold_id = :slips;
CREATE TABLE slips_more () INHERITS (slips);
INSERT INTO slips_more SELECT 3, at FROM slips WHERE id = 2;
SELECT barred(s) FROM unnest(ARRAY['DELETE FROM slips WHERE id = 1', 'DELETE FROM slips_more', 'ALTER TABLE slips_more NO INHERIT slips']) s;
SELECT retention_release(:slips), retention_keep_at_least('slips', '1 year', 'at', 'epoch_ms') AS slips \gset
SELECT works('DELETE FROM slips WHERE id = 1');
SELECT barred('DELETE FROM slips');
SELECT retention_release(:slips), retention_keep_at_least('slips', '1 year', 'at', 'epoch_ms', enforce => false) AS slips \gset
SELECT works('DELETE FROM slips');
SELECT retention_release(:slips) \gset

-- A swap by rename.
CREATE TABLE bills_copy AS TABLE bills;
ALTER TABLE bills RENAME TO bills_before;
ALTER TABLE bills_copy RENAME TO bills;
SELECT barred('DELETE FROM bills');
SELECT barred('DELETE FROM bills_before');
SELECT is(count(*), 2::bigint, 'both have the period') FROM retention_holds WHERE enforce AND period IS NOT NULL;

-- A trigger that a pass sets off.
CREATE TABLE jobs (id int, at timestamptz);
INSERT INTO jobs VALUES (3, '2020-01-01'), (9, '2020-01-01');
CREATE FUNCTION drop_bill() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN DELETE FROM bills WHERE id = OLD.id; RETURN NULL; END $$;
CREATE TRIGGER drop_bill AFTER DELETE ON jobs FOR EACH ROW EXECUTE FUNCTION drop_bill();
SELECT is(pass('jobs', '1 year'), 1, 'a unit whose trigger would delete a held row stays');
SELECT matches(detail, 'hold ' || :hold, 'as held') FROM retention_passes WHERE policy = 'jobs';

-- Other roles.
GRANT ALL ON bills, tenants TO enforce_other;
SET ROLE enforce_other;
SELECT barred('DELETE FROM bills');
SELECT throws_ok($$SELECT retention_keep_at_least('bills', '20 years', 'at')$$, '42501', NULL, 'only the owner sets a period');
CREATE TABLE theirs (tenant int REFERENCES tenants);
SET ROLE enforce_owner;
SELECT throws_like($$SELECT retention_hold('tenants', 'x', cascade => true)$$, '%owner of table public.theirs', 'or cascades to a table');

SELECT count(retention_release(hold_id)) FROM retention_holds \gset
RESET ROLE;
SELECT retention_hold('bills', 'over', until => now() - interval '1 s', enforce => true) \gset
DROP VIEW guards;
DROP EXTENSION retention;
SELECT is_empty($$SELECT FROM pg_trigger WHERE tgname ~ 'retention'$$, 'DROP EXTENSION leaves no trigger');
SELECT * FROM finish();
