-- retention_erase: all of one person goes, nobody else's row does, and the receipt says what stays.
SELECT no_plan();
SET client_min_messages = warning;

CREATE FUNCTION erased(policy text, key jsonb, when_kept text DEFAULT NULL, dry_run boolean DEFAULT false) RETURNS text
LANGUAGE sql AS $$
	SELECT string_agg(format('%s %s %s', replace(relation, 'public.', ''), action, row_count), ', ')
	FROM retention_erase(policy, key, 'request', when_kept, dry_run)
$$;

CREATE TABLE users (id int PRIMARY KEY, email varchar(20), invited_by int REFERENCES users ON DELETE CASCADE, at timestamptz, notes json);
CREATE TABLE orders (id int PRIMARY KEY, user_id int REFERENCES users, at timestamptz);
CREATE TABLE items (id int, order_id int REFERENCES orders ON DELETE CASCADE);
CREATE TABLE comments (id int, owner_type text, owner_id int);
CREATE TABLE reviews (id int, user_id int REFERENCES users ON DELETE SET NULL);
CREATE TABLE contracts (id int, user_id int REFERENCES users);
INSERT INTO users SELECT n, 'u' || n || '@example.org', NULL, now() FROM generate_series(1, 9) n;
INSERT INTO orders SELECT id * 10 + n, id, now() FROM users, generate_series(1, 2) n;
INSERT INTO items SELECT id, id FROM orders;
INSERT INTO comments VALUES (1, 'user', 1), (2, 'team', 1);
INSERT INTO reviews VALUES (1, 1), (4, 4);
INSERT INTO contracts VALUES (3, 3);
UPDATE users SET invited_by = 5 WHERE id = 6;
SELECT retention_add_policy('users', time_column => 'at', expire_after => '1 year', keep_if => 'true',
							only_where => 'id > 100', undo_for => '1 day', paused => true),
	retention_add_related('users', 'orders'),
	retention_add_related('users', 'comments', join_on => 'owner_id = id', only_where => $$owner_type = 'user'$$) \gset

SELECT refuses(format('SELECT erased(''users'', %L)', key), pattern, 'refused: ' || coalesce(key, 'NULL'))
FROM (VALUES ('{}', 'key is empty'), ('[1]', 'JSON object'), ('1', 'JSON object'), (NULL, 'key'), ('{"id": null}', '"id" is NULL'),
			 ('{"email": " "}', '"email" is empty'), ('{"id": [1, 2]}', 'array'), ('{"idd": 1}', 'idd'), ('{"id": 1.4}', 'integer'),
			 ('{"id": 1, "ID": 2}', 'twice'), ('{"notes": "1"}', 'no equality')) v (key, pattern);
SELECT refuses($$SELECT retention_erase('users', '{"id": 1}', ' ')$$, 'request is empty', 'a request needs a name');
SELECT refuses($$SELECT erased('users', '{"id": 1}', 'mail = NULL')$$, 'mail', 'when_kept is checked, though nothing is kept');
CREATE ROLE erase_stranger IN ROLE pg_read_all_data;
SET ROLE erase_stranger;
SELECT refuses($$SELECT erased('users', '{"id": 1}', dry_run => true)$$, 'owner', 'only the owner erases');
RESET ROLE;
SELECT is(erased('users', '{"id": 1, "email": "u2@example.org"}'), NULL, 'every column must match');
SELECT is(erased('users', '{"email": "u1@example.org      and more"}'), NULL, 'a value is not cut to fit');

SELECT is(erased('users', '{"id": 1}', dry_run => true), 'comments erase 1, items erase 2, orders erase 2, users erase 1', 'a dry run');
SELECT is(count(*), 9::bigint, 'none of that changed a row') FROM users;
SELECT is(erased('users', '{"ID": "1"}'), 'comments erase 1, items erase 2, orders erase 2, users erase 1', 'no option of the rule keeps a row');
SELECT is(remaining('comments') || '/' || remaining('reviews', 'user_id'), '2/4 NULL', 'only_where of a related table and SET NULL apply');
SELECT is_empty('SELECT FROM retention_undoable', 'an erasure cannot be undone');
SELECT set_eq($$SELECT relation, reason, row_count FROM retention_audit WHERE action = 'erase' AND row_count > 0$$,
	$$VALUES ('public.users', 'request', 1::bigint), ('public.orders', 'request', 2), ('public.items', 'request', 2), ('public.comments', 'request', 1)$$,
	'the audit has the request and the counts');

SELECT retention_hold('items', 'dispute', 'id = 21') AS hold \gset
SELECT results_eq($$SELECT * FROM retention_erase('users', '{"id": 2}', 'request', 'email = NULL')$$,
	format($$VALUES ('public.items', 'erase', 1::bigint, NULL), ('public.items', 'keep', 1, 'hold %1$s'), ('public.orders', 'erase', 1, NULL),
		('public.orders', 'keep', 1, 'hold %1$s, through foreign key "items_order_id_fkey"'),
		('public.users', 'anonymise', 1, 'hold %1$s, through foreign key "orders_user_id_fkey"')$$, :hold),
	'a held row keeps what it references, and nothing else');
SELECT is(email, NULL, 'when_kept is applied') FROM users WHERE id = 2;
SELECT retention_release(:hold) \gset
SELECT is(erased('users', '{"id": 2}'), 'items erase 1, orders erase 1, users erase 1', 'a second call finishes');

SELECT results_eq($$SELECT relation, reason FROM retention_erase('users', '{"id": 3}', 'request') WHERE action = 'keep'$$,
	$$VALUES ('public.users', 'foreign key "contracts_user_id_fkey"')$$, 'an undeclared key keeps its parent');
SELECT retention_hold('reviews', 'libel', 'id = 4'), retention_hold('users', 'fraud', 'id = 7') \gset
SELECT is(erased('users', '{"id": 4}'), 'items erase 2, orders erase 2, users keep 1', 'SET NULL does not change a held row');
SELECT is(erased('users', '{"id": 5}'), 'items erase 2, orders erase 2, users keep 1', 'no cascade takes another person');
SELECT is(erased('users', '{"id": 7}', 'email = NULL'), 'items erase 2, orders erase 2, users keep 1', 'a held row is not anonymised');
SELECT retention_hold('users', 'lawsuit', 'id = 6', cascade => true, enforce => true) AS hold \gset
SELECT is(erased('users', '{"id": 6}', 'email = NULL'), 'items keep 2, orders keep 2, users keep 1', 'a hold that cascades keeps all');
SELECT retention_release(:hold) \gset

CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE TRIGGER soft_delete BEFORE DELETE ON orders FOR EACH ROW EXECUTE FUNCTION skip();
SELECT refuses($$SELECT erased('users', '{"id": 8}')$$, 'soft_delete.*orders', 'a row that a trigger keeps is not called erased');
DROP TRIGGER soft_delete ON orders;
CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql
	AS 'BEGIN UPDATE users SET at = now() WHERE id IN (OLD.user_id, TG_ARGV[0]::int); RETURN OLD; END';
CREATE TRIGGER touch BEFORE DELETE ON orders FOR EACH ROW EXECUTE FUNCTION touch(7);
SELECT refuses($$SELECT erased('users', '{"id": 8}')$$, 'users that are under hold', 'no trigger changes a held row');
CREATE OR REPLACE TRIGGER touch BEFORE DELETE ON orders FOR EACH ROW EXECUTE FUNCTION touch(0);
SELECT is(erased('users', '{"id": 8}'), 'items erase 2, orders erase 2, users erase 1', 'a trigger may update the parent');
SELECT is(remaining('users') || '/' || remaining('items'), '3 4 5 6 7 9/61 62 91 92', 'the others are all there');

-- A row that two people share goes with the last of them.  A plain owner, and partitions.
CREATE ROLE erase_owner;
GRANT CREATE ON SCHEMA public TO erase_owner;
SET ROLE erase_owner;
CREATE TABLE tenants (id int PRIMARY KEY, flat int) PARTITION BY HASH (id);
CREATE TABLE tenants_0 PARTITION OF tenants FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE tenants_1 PARTITION OF tenants FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TABLE flats (id int PRIMARY KEY);
CREATE TABLE outbox (id int);
ALTER TABLE tenants ADD FOREIGN KEY (flat) REFERENCES flats DEFERRABLE INITIALLY DEFERRED;
INSERT INTO flats VALUES (1), (2);
INSERT INTO tenants VALUES (1, 1), (2, 1), (3, 2);
SELECT retention_add_policy('tenants'),
	retention_add_related('tenants', 'flats', join_on => 'id = flat', on_purge => 'INSERT INTO outbox SELECT id FROM purged') \gset
SELECT is(erased('tenants', '{"id": 1}'), 'tenants erase 1', 'a shared row stays');
SELECT is(erased('tenants', '{"id": 2}'), 'flats erase 1, tenants erase 1', 'until its last parent goes');
SELECT is(remaining('outbox') || '/' || remaining('tenants'), '1/3', 'on_purge sees it go');
SELECT retention_hold('flats', 'survey') \gset
SELECT is(erased('tenants', '{"id": 3}'), 'flats keep 1, tenants erase 1', 'a held row does not keep one that references it');
RESET ROLE;

CREATE TABLE mails (sender text, at timestamptz);
SELECT retention_add_policy('mails', dataset_by => 'sender', time_column => 'at', expire_after => '1 year') \gset
SELECT count(retention_set_override('mails', jsonb_build_object('sender', sender), forever => true))
FROM unnest(ARRAY['o''neil', 'o''neill']) sender \gset
INSERT INTO mails VALUES ('o''neil', now()), ('o''neill', now());
SELECT is(erased('mails', '{"sender": "o''neil"}'), 'mails erase 1', 'an override keeps no row');
SELECT is(array_agg(substring(detail FROM 'neil+') ORDER BY at), '{NULL,neill}', 'and its entry in the audit loses the key')
FROM retention_audit WHERE reason = 'override set';

-- Where earlier passes have put rows.
CREATE TABLE people (id int PRIMARY KEY, email text, left_at timestamptz);
CREATE TABLE visits (id int PRIMARY KEY, person int, at timestamptz);
CREATE TABLE clicks (visit int REFERENCES visits ON DELETE CASCADE);
CREATE TABLE bills (id int PRIMARY KEY, person int, at timestamptz);
CREATE TABLE lines (bill int);
CREATE TABLE old_bills (id bigint PRIMARY KEY, person int, at timestamptz);
CREATE TABLE refunds (bill bigint REFERENCES old_bills ON DELETE CASCADE);
INSERT INTO people SELECT n, 'p' || n || '@example.org', CASE WHEN n IN (2, 5) THEN timestamptz '2020-01-01' END FROM generate_series(1, 6) n;
INSERT INTO visits SELECT id, id, '2020-01-01' FROM people;
INSERT INTO clicks SELECT id FROM visits;
INSERT INTO bills TABLE visits;
INSERT INTO lines SELECT id FROM bills;
SELECT retention_add_policy('visits', partition_by => 'person', time_column => 'at', expire_after => '1 year', undo_for => '1 day'),
	retention_add_policy('bills', time_column => 'at', expire_after => '1 year', move_to => 'old_bills'),
	retention_add_policy('people', partition_by => 'email', time_column => 'left_at', expire_after => '1 year', undo_for => '1 day'),
	retention_add_related('people', 'visits', join_on => 'person = id'), retention_add_related('people', 'bills', join_on => 'person = id'),
	retention_add_related('people', 'lines', via => 'bills', join_on => 'bill = id') \gset
SELECT purged('visits'), purged('bills'), purged('people') \gset
INSERT INTO refunds VALUES (3);
INSERT INTO people VALUES (5, 'new@example.org');
DELETE FROM people WHERE id = 6;
SELECT retention_hold('visits', 'inquiry', 'id = 4') \gset

SELECT retention_hold('people', 'lawsuit', 'id = 1', cascade => true) AS hold \gset
SELECT is(erased('people', '{"id": 1}'), 'clicks keep 1, lines keep 1, old_bills keep 1, people keep 1, visits keep 1',
	'a hold that cascades reaches them, and rows below them');
SELECT retention_release(:hold) \gset
SELECT is(erased('people', '{"id": 1}', dry_run => true), 'clicks erase 1, lines erase 1, old_bills erase 1, people erase 1, visits erase 1', 'a dry run finds copies');
SELECT is(erased('people', '{"id": 1}'), 'clicks erase 1, lines erase 1, old_bills erase 1, people erase 1, visits erase 1', 'stored and moved rows go');
SELECT is(erased('people', '{"email": "p2@example.org"}'), 'clicks erase 1, lines erase 1, old_bills erase 1, people erase 1, visits erase 1',
	'also of a person who is only in the undo store');
SELECT is(erased('people', '{"id": 3}'), 'clicks erase 1, lines erase 1, old_bills keep 1, people keep 1, visits erase 1', 'a key keeps a moved row');
SELECT is(erased('people', '{"id": 4}'), 'clicks erase 1, lines erase 1, old_bills erase 1, people keep 1, visits keep 1', 'a hold keeps a stored row');
SELECT is(erased('people', '{"email": "p5@example.org"}'), 'people erase 1', 'an id that is in use again leads nowhere');
SELECT is(erased('people', '{"id": 6}'), 'clicks erase 1, lines erase 1, old_bills erase 1, visits erase 1', 'the key finds the copies of a deleted person');
SELECT is(concat_ws('/', remaining('retention_purged(NULL::visits)'), remaining('retention_purged(NULL::clicks)', 'visit'),
					remaining('retention_purged(NULL::people)'), remaining('old_bills'), remaining('people')),
	'4 5/5//3 5/3 4 5', 'and nothing else has gone');
SELECT is(remaining('retention_audit', 'partition_key::text'), '{"person": 5} NULL', 'the audit names none of them');
SELECT is(sum(restored), 3::numeric, 'what is left can be restored') FROM retention_restore('visits');

CREATE TABLE quotes (LIKE bills);
SELECT retention_add_policy('quotes', time_column => 'at', expire_after => '1 year', move_to => 'old_bills') \gset
SELECT refuses($$SELECT erased('people', '{"id": 5}')$$, 'old_bills.*quotes', 'a move_to table that has the rows of two tables is refused');

-- Given indexes, it reads only that person's rows.
CREATE TABLE accounts (id int PRIMARY KEY);
CREATE TABLE posts (id int PRIMARY KEY, account int REFERENCES accounts);
CREATE TABLE likes (post int);
INSERT INTO accounts SELECT generate_series(1, 5000);
INSERT INTO posts SELECT n, n % 5000 + 1 FROM generate_series(1, 15000) n;
INSERT INTO likes SELECT id FROM posts;
CREATE INDEX ON posts (account);
CREATE INDEX ON likes (post);
ANALYZE accounts, posts, likes;
SELECT retention_add_policy('accounts'), retention_add_related('accounts', 'posts'),
	retention_add_related('accounts', 'likes', via => 'posts', join_on => 'post = id'), retention_hold('posts', 'case', 'id = 1') \gset
CREATE VIEW rows_read AS
	SELECT sum(seq_tup_read + idx_tup_fetch) AS rows FROM pg_stat_xact_user_tables WHERE relname IN ('accounts', 'posts', 'likes');
BEGIN;
SELECT rows AS before FROM rows_read \gset
SELECT is(erased('accounts', '{"id": 7}'), 'accounts erase 1, likes erase 3, posts erase 3', 'one of many goes');
SELECT cmp_ok(rows - :before, '<', 100::numeric, 'and the others are not read') FROM rows_read;
COMMIT;

-- when_kept leaves the way to the rows that stay.
CREATE TABLE homes (id int PRIMARY KEY);
CREATE TABLE members (id int PRIMARY KEY, email text, nick text, phone text, home int REFERENCES homes,
	digits text GENERATED ALWAYS AS (replace(phone, ' ', '')) STORED);
CREATE TABLE letters (email text);
CREATE TABLE chats (nick text);
CREATE TABLE calls (digits text);
INSERT INTO homes VALUES (1);
INSERT INTO members VALUES (1, 'ann@example.org', 'Ann', '1 2', 1);
INSERT INTO letters VALUES ('ann@example.org');
INSERT INTO chats VALUES ('ann');
INSERT INTO calls VALUES ('12');
SELECT retention_add_policy('members'), retention_add_related('members', 'letters', join_on => 'email'),
	retention_add_related('members', 'chats', join_on => 'nick = lower(nick)'), retention_add_related('members', 'calls', join_on => 'digits'),
	retention_add_related('members', 'homes', join_on => 'id = home') \gset
SELECT retention_hold('letters', 'case') AS letters, retention_hold('chats', 'case') AS chats, retention_hold('calls', 'case') AS calls \gset
SELECT refuses($$SELECT erased('members', '{"id": 1}', 'email = NULL')$$, 'when_kept.*"email".*letters', 'the join to a kept row is not blanked');
SELECT refuses($$SELECT erased('members', '{"id": 1}', 'email = NULL', true)$$, 'when_kept.*"email".*letters', 'which a dry run foresees');
SELECT refuses($$SELECT erased('members', '{"id": 1}', 'nick = NULL')$$, 'when_kept.*"nick".*chats', 'nor what its expression reads');
SELECT refuses($$SELECT erased('members', '{"id": 1}', 'phone = NULL')$$, 'when_kept.*"phone".*calls', 'nor what it is generated from');
SELECT refuses($$SELECT erased('members', '{"id": 1}', 'home = NULL')$$, 'when_kept.*"home".*homes', 'nor a reference to a related row');
SELECT retention_release(:letters) \gset
SELECT is(erased('members', '{"id": 1}', 'email = NULL'), 'calls keep 1, chats keep 1, homes keep 1, letters erase 1, members anonymise 1',
	'the join to rows that go may be');
SELECT retention_release(:chats), retention_release(:calls) \gset
SELECT is(erased('members', '{"id": 1}'), 'calls erase 1, chats erase 1, homes erase 1, members erase 1', 'and the next call finds the rest');

-- What another policy has moved or stored with a copy goes with it.
CREATE TABLE buyers (id int PRIMARY KEY);
CREATE TABLE carts (id int PRIMARY KEY, buyer int REFERENCES buyers, at timestamptz);
CREATE TABLE parcels (id int PRIMARY KEY, cart int REFERENCES carts);
CREATE TABLE labels (parcel text);
CREATE TABLE old_carts (LIKE carts, PRIMARY KEY (id));
CREATE TABLE old_parcels (LIKE parcels);
CREATE TABLE old_labels (LIKE labels);
CREATE TABLE walks (id int PRIMARY KEY, buyer int, at timestamptz);
CREATE TABLE steps (visit int REFERENCES walks);
INSERT INTO buyers VALUES (1), (2), (3);
INSERT INTO carts SELECT id * 10, id, '2000-01-01' FROM buyers;
INSERT INTO parcels SELECT id * 10, id FROM carts;
INSERT INTO labels SELECT id FROM parcels;
INSERT INTO walks VALUES (1, 1, '2000-01-01'), (4, 4, '2000-01-01');
INSERT INTO steps VALUES (1), (4);
SELECT retention_add_policy('carts', time_column => 'at', expire_after => '1 day', move_to => 'old_carts'),
	retention_add_related('carts', 'parcels', move_to => 'old_parcels'),
	retention_add_related('carts', 'labels', via => 'parcels', join_on => 'parcel = id::text', move_to => 'old_labels'),
	retention_add_policy('walks', time_column => 'at', expire_after => '1 day', undo_for => '1 day'), retention_add_related('walks', 'steps'),
	retention_add_policy('buyers'), retention_add_related('buyers', 'carts'), retention_add_related('buyers', 'walks', join_on => 'buyer = id') \gset
SELECT count(*) FROM retention_apply('carts') a, retention_apply('walks') b \gset
ALTER TABLE old_parcels ADD FOREIGN KEY (cart) REFERENCES old_carts;
SELECT is(erased('buyers', '{"id": 1}'), 'buyers erase 1, old_carts erase 1, old_labels erase 1, old_parcels erase 1, steps erase 1, walks erase 1',
	'moved and stored children go, at any depth');
SELECT is(remaining('old_labels', 'parcel'), '200 300', 'those of others stay');
SELECT retention_hold('labels', 'case', $$parcel = '200'$$) \gset
SELECT is(erased('buyers', '{"id": 2}'), 'buyers keep 1, old_carts keep 1, old_labels keep 1, old_parcels keep 1', 'their holds cover them');
INSERT INTO carts VALUES (31, 3, now());
INSERT INTO parcels VALUES (310, 31);
SELECT is(erased('buyers', '{"id": 3}'), 'buyers keep 1, carts keep 1, old_carts erase 1, old_labels erase 1, old_parcels erase 1',
	'their live rows are still not on the map');

-- The related tables of a move_to table's own policy, and where that policy has put their rows.
CREATE TABLE clients (id int PRIMARY KEY);
CREATE TABLE cases (id int PRIMARY KEY, client int, at timestamptz);
CREATE TABLE old_cases (id bigint PRIMARY KEY, client int, at timestamptz);
CREATE TABLE scans (id int PRIMARY KEY, case_id bigint REFERENCES old_cases);
CREATE TABLE pages (scan int);
INSERT INTO clients SELECT generate_series(1, 3);
INSERT INTO cases SELECT id * 10 + n, id, t0() - n * interval '2 years' FROM clients, generate_series(1, 2) n;
SELECT retention_add_policy('clients'), retention_add_related('clients', 'cases', join_on => 'client = id'),
	retention_add_policy('cases', time_column => 'at', expire_after => '1 year', move_to => 'old_cases'),
	retention_add_policy('old_cases', partition_by => 'client, id', time_column => 'at', expire_after => '3 years', undo_for => '1 day'),
	retention_add_related('old_cases', 'scans'), retention_add_related('old_cases', 'pages', via => 'scans', join_on => 'scan = id'),
	purged('cases') \gset
INSERT INTO scans SELECT id, id FROM old_cases;
INSERT INTO pages SELECT id FROM scans;
SELECT purged('old_cases'), retention_hold('pages', 'case', 'scan = 21') \gset
SELECT is(erased('clients', '{"id": 1}'), 'clients erase 1, old_cases erase 2, pages erase 2, scans erase 2', 'what belongs to a moved row goes with it');
SELECT is(erased('clients', '{"id": 2}'),
	'clients keep 1, old_cases erase 1, old_cases keep 1, pages erase 1, pages keep 1, scans erase 1, scans keep 1', 'unless it is held');
SELECT is(remaining('pages', 'scan') || '/' || remaining('retention_purged(NULL::pages)', 'scan'), '21 31/32', 'that of others stays');
SELECT is(remaining($$retention_audit WHERE policy = 'old_cases'$$, $$partition_key ->> 'client'$$), '3 NULL', 'its audit loses the keys');

-- No private table names the person afterwards.
CREATE FUNCTION naming(pattern text) RETURNS text LANGUAGE sql AS $$
	SELECT string_agg(relname, ' ' ORDER BY relname) FROM pg_class WHERE relnamespace = '_retention'::regnamespace AND relkind = 'r'
		AND query_to_xml(format('SELECT 1 AS hit FROM %s t WHERE t::text ~* %L', oid::regclass, pattern), false, true, '')::text <> ''
$$;
CREATE TABLE authors (id int PRIMARY KEY, email text UNIQUE, nick text UNIQUE, at timestamptz);
CREATE TABLE drafts (author int, run int, at timestamptz);
CREATE TABLE marks (kind text, target int, at timestamptz);
INSERT INTO authors VALUES (7700001, 'zed@example.org', 'o''zed', '2020-01-01'), (7700002, 'a.zed@example.org', 'o''zed jr', now());
CREATE FUNCTION object() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE check_violation USING MESSAGE = format('%s owes us, see %s', OLD.nick, OLD.id); END$$;
CREATE TRIGGER object BEFORE DELETE ON authors FOR EACH ROW EXECUTE FUNCTION object();
SELECT retention_add_policy('authors', dataset_by => 'email', time_column => 'at', expire_after => '1 year', batch_rows => 7700001,
							keep_if => $$nick IN ('o''zed jr', 'o''zed') AND id <> 7700001$$),
	retention_alter_policy('authors', keep_if => 'id IN (7700002)'),
	retention_add_related('authors', 'drafts', join_on => 'author = id'),
	retention_add_related('authors', 'marks', join_on => 'target = id', only_where => $$kind = 'author'$$),
	retention_add_policy('drafts', dataset_by => 'author', partition_by => 'run', time_column => 'at', keep_last => 5),
	retention_add_policy('marks', dataset_by => 'kind, target', time_column => 'at', expire_after => '1 year') \gset
SET client_min_messages = error;
SELECT retention_resume('authors') \gset
SELECT count(*) FROM retention_apply('auth*') \gset
DROP TRIGGER object ON authors;
SELECT count(retention_set_override('authors', jsonb_build_object('email', email), forever => true)),
	count(retention_set_override('drafts', jsonb_build_object('author', id), keep_last => 9)),
	count(retention_set_override('marks', jsonb_build_object('kind', 'author', 'target', id), forever => true)),
	count((SELECT run_id FROM retention_ingest('drafts', 'SELECT now() AS at', dataset => jsonb_build_object('author', id)))),
	count(retention_release(retention_hold('authors', 'complaint by ' || nick, format('lower(email) = %L', email)))),
	count(retention_hold('drafts', 'lapsed', 'author = ANY (ARRAY[1, ' || id || '])', until => '2020-01-01'))
FROM authors \gset
\set zed '''(?<!batch_rows => |,)\\m7700001\\M|(?<!a\\.)zed(?! jr)'''
SELECT is(naming(:zed), 'audit hold ingest override pass policy_status run', 'many private tables name a person');
SELECT count(*) AS others FROM retention_audit a WHERE a::text ~ '\m7700002\M|a\.zed|zed jr|batch_rows => 7700001' \gset
SELECT count(*) FROM retention_erase('authors', '{"id": 7700001}', 'ticket 12, from Zed@example.org') \gset
SELECT is(naming(:zed), NULL, 'after an erasure, none does');
SELECT is(count(*), :others::bigint, 'the audit of others is whole') FROM retention_audit a WHERE a::text ~ '\m7700002\M|a\.zed|zed jr|batch_rows => 7700001';
SELECT is(naming('\m7700002\M|a\.zed'), 'audit hold ingest override policy run', 'and so is all else of theirs');
SELECT is(remaining($$retention_audit WHERE policy = 'authors' AND action = 'erase'$$, 'reason'), 'ticket 12, from [erased]', 'the request loses the key');
SELECT is(count(*), 3::bigint, 'the overrides that went are audited') FROM retention_audit WHERE detail = 'its dataset was erased' AND policy <> 'mails';

SELECT retention_hold('drafts', 'dispute', 'author = 7700002') AS hold, retention_alter_policy('authors', keep_if => 'false'),
	retention_set_override('marks', '{"kind": "team", "target": 7700002}', forever => true) \gset
SELECT is(erased('authors', '{"id": 7700002}'), 'authors keep 1, drafts keep 1', 'while rows stay');
SELECT is(concat_ws(' ', (SELECT condition FROM retention_holds WHERE hold_id = :hold), (SELECT count(*) FROM _retention.override WHERE policy = 'drafts'),
					(SELECT count(*) FROM retention_audit WHERE action = 'hold' AND detail ~ '7700002')), 'author = 7700002 1 1', 'so do their hold and their override');
SELECT retention_release(:hold), erased('authors', '{"id": 7700002}') \gset
SELECT is(remaining($$_retention.override WHERE policy IN ('authors', 'drafts', 'marks')$$, 'dataset_key'), '{"kind": "team", "target": 7700002}',
	'the next call removes them, but not the override of a dataset that only shares the number');

-- A key of two columns is blanked where a text has both, and one value need not be a word.
CREATE TABLE seats (hall int, phone text);
SELECT retention_add_policy('seats'), count(retention_release(retention_hold('seats', 'over', condition)))
FROM unnest(ARRAY[$$hall = 4 AND phone = '+49 30'$$, $$hall = 5 AND phone = '+49 30'$$, $$hall = 4 AND phone = '+49 30 1'$$]) condition \gset
SELECT erased('seats', '{"hall": 4, "phone": "+49 30"}') \gset
SELECT bag_eq($$SELECT condition FROM _retention.hold WHERE relation = 'seats'::regclass$$,
	ARRAY[$$hall = [erased] AND phone = '[erased]'$$, $$hall = 5 AND phone = '+49 30'$$, $$hall = 4 AND phone = '+49 30 1'$$], 'a key of two columns');

-- Stored keys that spell the value otherwise, and a column whose name needs quotes.
CREATE EXTENSION citext;
CREATE TABLE senders ("e""mail" citext, at timestamptz);
INSERT INTO senders VALUES ('Kim', '2020-01-01'), ('Kimberly', '2020-01-01');
SELECT retention_add_policy('senders', partition_by => '"e""mail"', time_column => 'at', expire_after => '1 year'), purged('senders'),
	retention_add_policy('senders', name => 'per_sender', dataset_by => '"e""mail"', time_column => 'at', expire_after => '1 year'),
	retention_set_override('per_sender', '{"e\"mail": "KIM"}', forever => true) \gset
SELECT is(naming('\mkim\M'), 'audit override', 'a key is stored in two spellings');
SELECT erased('senders', '{"e\"mail": "kim"}') \gset
SELECT is(concat(naming('\mkim\M'), '/', naming('kimberly')), '/audit', 'and a third erases both');

CREATE TABLE readers (id int, email text);
CREATE TABLE bounces (address text, at timestamptz);
INSERT INTO readers VALUES (1, 'lee@example.org');
INSERT INTO bounces VALUES ('Lee@Example.org', '2020-01-01'), ('Sam@Example.org', '2020-01-01');
SELECT retention_add_policy('bounces', partition_by => 'address', time_column => 'at', expire_after => '1 year'), purged('bounces'),
	retention_add_policy('readers'), retention_add_related('readers', 'bounces', join_on => 'lower(bounces.address) = readers.email'),
	naming('lee@') AS before, erased('readers', '{"id": 1}') \gset
SELECT is(format('%s/%s/%s', :'before', naming('lee@'), naming('sam@')), 'audit//audit', 'so does a join through an expression');

-- Other kinds of policy.
CREATE TABLE scratch (id) AS VALUES (1), (2);
SELECT is(erased(retention_drop_table_after('scratch', '1 day'), '{"id": 1}'), 'scratch erase 1', 'a TTL serves as a map');
CREATE TABLE hot (id, day) AS VALUES (1, current_date), (2, current_date);
SELECT retention_add_policy('hot', partition_by => 'day', expire_after => '7 days', mask_first => true) \gset
SELECT refuses(format('SELECT erased(''hot'', %L)', jsonb_build_object('day', current_date || ' 10:00')), '"day" has a time', 'a time is not cut to its day');
SELECT is(erased('hot', jsonb_build_object('day', current_date), dry_run => true), 'hot erase 2', 'a day is a key');
SELECT is(erased('hot', '{"id": 1}'), 'hot erase 1', 'so does a policy with mask_first');
SELECT is(remaining('scratch') || '/' || remaining('hot'), '2/2', 'and only that row goes');
CREATE FOREIGN DATA WRAPPER nowhere;
CREATE SERVER nowhere FOREIGN DATA WRAPPER nowhere;
CREATE FOREIGN TABLE far_scratch () INHERITS (scratch) SERVER nowhere;
CREATE FOREIGN TABLE far_cases () INHERITS (old_cases) SERVER nowhere;
SELECT refuses($$SELECT erased('scratch_ttl', '{"id": 2}')$$, 'scratch.*foreign table', 'rows on another server are refused');
SELECT refuses($$SELECT erased('clients', '{"id": 3}')$$, 'old_cases.*foreign table', 'also in a move_to table');

SELECT * FROM finish();
