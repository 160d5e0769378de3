-- Tables that have rewrite rules.
SELECT plan(5);

CREATE TABLE watched (id, at) AS VALUES (1, timestamptz '2020-01-01');
CREATE RULE tell AS ON DELETE TO watched DO ALSO NOTIFY watched_changed;
SELECT lives_ok($$SELECT retention_add_policy('watched', time_column => 'at', expire_after => '1 year')$$,
                'a table with a NOTIFY rule gets a policy');
SELECT is(purged('watched'), 1, 'and its rows go');

CREATE TABLE front (id, at) AS VALUES (1, timestamptz '2020-01-01');
CREATE TABLE back (id) AS VALUES (1);
CREATE RULE elsewhere AS ON DELETE TO front DO INSTEAD DELETE FROM back WHERE id = OLD.id;
SELECT retention_add_policy('front', time_column => 'at', expire_after => '1 year') \gset
SELECT is(purged('front'), 0, 'what a rule deletes elsewhere is not counted');
SELECT is(remaining('front'), '1', 'since the row is still there');
SELECT is_empty($$SELECT FROM retention_audit WHERE policy = 'front' AND row_count > 0$$, 'nor is it audited');

SELECT * FROM finish();
