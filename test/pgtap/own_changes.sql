-- What a pass does to rows that it has yet to take does not change what it takes.
\ir ../lib/agreement.sql
SELECT no_plan();

CREATE TABLE tickets (id int PRIMARY KEY, at timestamptz, follows int REFERENCES tickets, copies int REFERENCES tickets ON DELETE SET NULL);
INSERT INTO tickets VALUES (1, ago(54), NULL, NULL), (2, ago(53), NULL, 1), (3, ago(52), NULL, NULL), (4, ago(51), 3, NULL);
SELECT retention_add_policy('tickets', time_column => 'at', expire_after => '30d', batch_rows => 1) \gset
CALL takes('tickets', 'rows=4', '', 'a due chain goes, though SET NULL makes the pass plan again');

CREATE TABLE copies (id int PRIMARY KEY, original int REFERENCES copies ON DELETE SET NULL);
INSERT INTO copies SELECT n, CASE WHEN n > 1 THEN 1 END FROM generate_series(1, 100) n;
SELECT retention_add_policy('copies', max_total_rows => 95, shrink_to => 3, batch_rows => 10) \gset
CALL takes('copies', 'rows=97', '98 99 100', 'a size rule that has started goes down to shrink_to');

CREATE TABLE threads (id int PRIMARY KEY, at timestamptz);
CREATE TABLE posts (thread int REFERENCES threads);
CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE threads SET at = now() WHERE id = OLD.thread; RETURN OLD; END';
CREATE TRIGGER touch AFTER DELETE ON posts FOR EACH ROW EXECUTE FUNCTION touch();
INSERT INTO threads VALUES (1, ago(50));
INSERT INTO posts SELECT 1 FROM generate_series(1, 30);
SELECT retention_add_policy('threads', time_column => 'at', expire_after => '30d', batch_rows => 10), retention_add_related('threads', 'posts') \gset
CALL takes('threads', 'rows=1 related=30', '', 'a large unit is not refreshed by the triggers of its own removal');

CREATE TABLE chats (id int PRIMARY KEY);
CREATE TABLE messages (chat int REFERENCES chats, at timestamptz);
INSERT INTO chats VALUES (1);
INSERT INTO messages SELECT 1, ago(50) FROM generate_series(1, 30);
SELECT retention_add_policy('chats', time_column => '(SELECT max(at) FROM messages WHERE chat = chats.id)', expire_after => '30d', batch_rows => 10),
       retention_add_related('chats', 'messages') \gset
CALL takes('chats', 'rows=1 related=30', '', 'nor does it lose its time with its related rows');

CREATE TABLE accounts (id int PRIMARY KEY, at timestamptz, owed int);
CREATE TABLE payments (account int REFERENCES accounts, payee int);
CREATE FUNCTION refund() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE accounts SET owed = 5 WHERE id = OLD.payee; RETURN OLD; END';
CREATE TRIGGER refund BEFORE DELETE ON payments FOR EACH ROW EXECUTE FUNCTION refund();
INSERT INTO accounts VALUES (1, ago(53), 0), (2, ago(52), 0), (3, ago(51), 0);
INSERT INTO payments VALUES (1, 2), (3, 3);
SELECT retention_add_policy('accounts', time_column => 'at', expire_after => '30d'), retention_add_related('accounts', 'payments'),
       retention_hold('accounts', 'debt', 'owed > 0') \gset
SELECT is(applied('accounts') || ', ' || remaining('accounts'), 'rows=1 related=1 skipped=2, 2 3', 'but a row that a trigger brings under a hold stays');

CREATE TABLE orders AS SELECT 1 AS id, ago(50) AS at;
CREATE TABLE steps AS SELECT 1 AS id, CASE n WHEN 1 THEN 'done' END AS state, ago(50) AS at FROM generate_series(1, 6) n;
CREATE TABLE saved AS TABLE steps;
CREATE PROCEDURE reload(options text) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM retention_remove_policy('orders', if_exists => true);
    TRUNCATE orders, steps;
    INSERT INTO orders VALUES (1, ago(50));
    INSERT INTO steps TABLE saved;
    EXECUTE format($sql$SELECT retention_add_policy('orders', expire_after => '30d', batch_rows => 2, %s)$sql$, options);
    PERFORM retention_add_related('orders', 'steps', join_on => 'id');
END $$;
CALL reload($$time_column => 'at', only_where => 'id IN (SELECT id FROM steps WHERE state = ''done'')'$$);
CALL takes('orders', 'rows=1 related=6', '', 'a related row that only_where reads goes with its unit, not ahead of it');
SELECT is(batch_count, 1::bigint, 'all go in one batch') FROM last_pass;
CALL reload($$time_column => 'at', keep_if => '(SELECT count(*) FROM steps) < 3'$$);
CALL takes('orders', 'rows=1 related=6', '', 'so do those that keep_if reads');
CALL reload($$partition_by => 'id', time_column => '(SELECT max(at) FROM steps)'$$);
CALL takes('orders', 'partitions=1 rows=1 related=6', '', 'and those that date a partition');

SELECT retention_add_policy('saved', partition_by => 'id', time_column => 'at', expire_after => '30d', batch_rows => 2,
                            only_where => $$id IN (SELECT id FROM saved WHERE state = 'done')$$) \gset
CALL takes('saved', 'partitions=1 rows=6', '', 'a large partition goes on without its own row that only_where reads');

SELECT * FROM finish();
