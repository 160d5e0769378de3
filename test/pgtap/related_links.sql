-- A table that is related several times, and expressions in join_on.
SELECT no_plan();
SET client_min_messages = error;

CREATE FUNCTION yearly(name text, batch integer DEFAULT NULL, undo text DEFAULT NULL) RETURNS text LANGUAGE sql
RETURN retention_add_policy(name::regclass, time_column => 'at', expire_after => '1 year', batch_rows => batch, undo_for => undo::retention_period);
CREATE FUNCTION links(name text) RETURNS text LANGUAGE sql
RETURN (SELECT string_agg(join_on, '; ' ORDER BY join_on) FROM retention_related WHERE relation = name::regclass);

-- Polymorphic children.  "likes" is declared before its second parent.
CREATE TABLE posts (id integer PRIMARY KEY, at timestamptz);
INSERT INTO posts VALUES (1, '2020-01-01'), (2, t0()), (3, '2020-01-01');
CREATE TABLE comments (id, post_id) AS VALUES (2, 1), (1, 2), (3, 1);
CREATE TABLE likes (id, kind, target) AS VALUES
    (1, 'Post', '1'), (2, 'Post', '2'), (3, 'Comment', '1'), (4, 'Comment', '2'), (5, 'Page', 'home'), (6, 'Post', '3'), (7, 'Comment', '3');
CREATE TABLE alerts (id, like_id) AS VALUES (1, 4), (2, 3);
SELECT yearly('posts', 2, '1 day'), retention_add_related('posts', 'likes', 'target = posts.id::text', $$kind = 'Post'$$),
       retention_add_related('posts', 'alerts', 'like_id = id', via => 'likes'), retention_add_related('posts', 'comments', 'post_id = id'),
       retention_add_related('posts', 'likes', 'target::integer = id', $$kind = 'Comment'$$, via => 'comments') \gset
SELECT is(related_count, 7::bigint, 'a dry run counts every link') FROM retention_apply('posts', dry_run => true);
SELECT is(related_count, 7::bigint, 'and so does the pass') FROM retention_apply('posts');
SELECT is(remaining('likes') || '/' || remaining('alerts'), '2 3 5/2', 'each link takes its own rows, and casts no others');
SELECT count(*) FROM retention_restore('posts', only_where => 'id = 3') \gset
SELECT is(remaining('likes'), '2 3 5 6', 'a restore follows the link that took a row');
SELECT count(*) FROM retention_restore('posts') \gset
SELECT is(remaining('likes') || '/' || remaining('alerts'), '1 2 3 4 5 6 7/1 2', 'and gives back all the rest');

SELECT retention_resume('posts') \gset
SELECT retention_hold('posts', 'case', 'id = 1', cascade => true, enforce => true) AS hold \gset
SELECT throws_ok('DELETE FROM likes WHERE id = 1', '23001', NULL, 'a hold cascades through an expression');
SELECT throws_ok($$UPDATE likes SET target = '9' WHERE id = 4$$, '23001', NULL, 'on either side');
SELECT throws_ok('UPDATE posts SET id = 9 WHERE id = 1', '23001', NULL, 'and pins the column that it reads');
SELECT lives_ok('DELETE FROM likes WHERE id IN (5, 6)', 'other rows are free');
SELECT retention_release(:hold) \gset

SELECT count(*) FROM retention_erase('posts', '{"id": 2}', 'request') \gset
SELECT is(remaining('likes'), '1 4 7', 'an erasure follows each link');

ALTER TABLE posts RENAME TO articles;
SELECT definition AS calls FROM retention_policies WHERE policy = 'posts' \gset
SELECT retention_remove_policy('posts') \gset
SELECT lives_ok(:'calls', 'the definition recreates the links, parents first');
SELECT is(count(*), 2::bigint, 'both of them') FROM retention_related WHERE relation = 'likes'::regclass;
DROP TABLE comments;
SELECT is(count(*), 2::bigint, 'dropping one parent leaves the other link, and what hangs from it') FROM retention_related;

-- Two keys to one parent
CREATE TABLE users (id integer PRIMARY KEY, at timestamptz);
CREATE TABLE messages (id integer, sender integer REFERENCES users, receiver integer REFERENCES users, spam boolean DEFAULT false);
INSERT INTO users SELECT n, CASE WHEN n < 6 THEN '2020-01-01' ELSE t0() END FROM generate_series(1, 6) n;
INSERT INTO messages VALUES (1, 1, 2), (2, 2, 6), (3, 6, 3), (4, 6, 6), (5, 4, 5), (6, 3, 3);
SELECT yearly('users', 3), retention_add_related('users', 'messages', 'sender = id'), retention_add_related('users', 'messages', 'receiver = id'),
       retention_add_related('users', 'messages', 'RECEIVER=id'), retention_hold('messages', 'case', 'id = 5') AS hold \gset
SELECT is(links('messages'), 'receiver = id; sender = id', 'adding a link again changes nothing');
SELECT results_eq($$SELECT row_count, related_count, skipped_count FROM retention_apply('users')$$,
                  'VALUES (3::bigint, 4::bigint, 2::bigint)', 'a row that two links reach is counted once');
SELECT is(remaining('users') || '/' || remaining('messages'), '4 5 6/4 5', 'a held row keeps the parents of both links');

SELECT refuses($$SELECT retention_add_related('users', 'messages', 'sender = id', 'spam')$$, 'replace => true', 'another condition needs replace');
SELECT retention_add_related('users', 'messages', 'sender = id', 'spam', replace => true) \gset
SELECT is(remaining($$retention_related WHERE policy = 'users' AND only_where = 'spam'$$, 'join_on'), 'sender = id', 'which changes that link only');
CREATE TABLE tally (n bigint);
SELECT retention_add_related('users', 'messages', 'receiver = id', on_purge => 'INSERT INTO tally SELECT count(*) FROM purged', replace => true) \gset
SELECT is(count(on_purge), 2::bigint, 'on_purge is the table''s') FROM retention_related WHERE policy = 'users';
SELECT refuses($$SELECT retention_add_related('users', 'messages', 'id', on_purge => 'DELETE FROM tally')$$, 'different', 'and links cannot disagree on it');

SELECT refuses($$SELECT retention_remove_related('users', 'messages', join_on => 'id')$$, 'by that via and join_on', 'a link that is not there');
SELECT lives_ok($$SELECT retention_remove_related('users', 'tally', if_exists => true)$$, 'if_exists');
SELECT retention_remove_related('users', 'messages', via => 'users', join_on => 'Sender=ID') \gset
SELECT is(links('messages'), 'receiver = id', 'one link is removed');
ALTER TABLE messages ALTER receiver TYPE bigint;
ALTER TABLE messages RENAME receiver TO was;
SELECT is(links('messages'), 'was = id', 'the other follows a rename');
SELECT retention_alter_policy('users'), retention_add_related('users', 'messages', 'sender = id') \gset
SELECT retention_remove_related('users', 'messages') \gset
SELECT is(links('messages'), NULL, 'without via and join_on, all are removed');

CREATE TABLE teams (id int PRIMARY KEY, at timestamptz);
INSERT INTO teams VALUES (1, '2020-01-01'), (2, '2020-01-01');
CREATE TABLE games (home int REFERENCES teams, guest int);
CREATE TABLE fans (team int REFERENCES teams);
INSERT INTO games VALUES (1, 2);
INSERT INTO fans VALUES (2);
SELECT yearly('teams'), retention_add_related('teams', 'games', 'home::text = id::text'), retention_add_related('teams', 'games', 'guest = id') \gset
SELECT purged('teams') \gset
SELECT is(remaining('teams'), '2', 'a unit that takes a row itself does not wait for another that would take it too');

CREATE TABLE clubs AS SELECT id, timestamptz '2020-01-01' AS at FROM generate_series(1, 3) id;
ALTER TABLE clubs ADD PRIMARY KEY (id);
CREATE TABLE matches (id int PRIMARY KEY, home int, guest int);
CREATE TABLE goals (match int REFERENCES matches);
CREATE TABLE members (club int REFERENCES clubs);
INSERT INTO matches VALUES (1, 1, 2), (2, 3, 1);
INSERT INTO goals VALUES (1), (2);
INSERT INTO members VALUES (1);
SELECT yearly('clubs'), retention_add_related('clubs', 'matches', 'home = id'), retention_add_related('clubs', 'matches', 'guest = id'),
       retention_add_related('clubs', 'goals', via => 'matches') \gset
SELECT is(related_count, 4::bigint, 'the children of such a row are counted once') FROM retention_apply('clubs', dry_run => true);
SELECT purged('clubs') \gset
SELECT is(remaining('clubs'), '1', 'and go with whichever unit takes it');

-- Expressions
CREATE TABLE logins (id, email, at) AS VALUES (1, 'A@x', timestamptz '2020-01-01'), (2, 'a@X', t0()), (3, 'B@x', '2020-01-01');
CREATE TABLE notes (id, kind, email) AS VALUES (1, 'a, b', 'a@x'), (2, 'a, b', 'b@X'), (3, 'c', 'b@x');
SELECT yearly('logins'), retention_add_related('logins', 'notes', $$lower(email) = lower(coalesce(email, '='))$$, $$kind = 'a, b'$$) \gset
SELECT purged('logins') \gset
SELECT is(remaining('notes'), '1 3', 'a row goes with the last parent that the expression matches');
SELECT lives_ok($$SELECT * FROM retention_check('logins')$$, 'it can be checked');
SELECT refuses(format('SELECT retention_add_related(''logins'', ''notes'', %s)', arguments), cause, description)
FROM (VALUES ($$'id = (SELECT 1)'$$, 'join_on depends', 'a subquery'),
             ($$'id = id + random()'$$, 'join_on', 'chance'),
             ($$'id = 1 + 1'$$, 'compares no column', 'only constants'),
             ($$'id = lower(mail)'$$, 'mail', 'an unknown column'),
             ($$'id = id::text'$$, 'join_on', 'types that do not compare'),
             ($$'id = lower(email'$$, 'join_on', 'an open bracket'),
             ($$'id', via => 'notes'$$, 'via itself', 'a cycle')) v (arguments, cause, description);
ALTER TABLE notes DROP email, ADD email text;
SELECT refuses($$SELECT purged('logins')$$, 'join_on of a related table no longer means', 'a replaced column breaks the policy');
SELECT retention_add_policy('logins', name => 'blank', time_column => 'at', expire_after => '1 year', archive_set => 'email = NULL') \gset
SELECT refuses($$SELECT retention_add_related('blank', 'notes', 'email = lower(email)')$$, 'cannot follow', 'an archive cannot follow an expression');

SELECT * FROM finish();
