-- Foreign keys and triggers that a purge meets.
\ir ../lib/agreement.sql
SELECT no_plan();

CREATE TABLE users (id int PRIMARY KEY, team int, seen timestamptz);
CREATE TABLE invoices (payer int REFERENCES users ON DELETE RESTRICT);
CREATE TABLE tickets (author int REFERENCES users INITIALLY DEFERRED);
CREATE TABLE devices (id int PRIMARY KEY, holder int REFERENCES users ON DELETE CASCADE);
CREATE TABLE repairs (device int REFERENCES devices);
CREATE TABLE posts (id int, author int REFERENCES users ON DELETE SET NULL);
INSERT INTO users SELECT n, (n + 1) / 2, ago(100) FROM generate_series(1, 8) n;
INSERT INTO invoices VALUES (1);
INSERT INTO tickets VALUES (3);
INSERT INTO devices VALUES (50, 5), (70, 7);
INSERT INTO repairs VALUES (50);
INSERT INTO posts VALUES (1, 8);
SELECT retention_add_policy('users', name => 'teams', partition_by => 'team', time_column => 'seen', expire_after => '30d') \gset
SELECT is(reasons('teams'), 'expire_after=2, referenced=6', 'RESTRICT and NO ACTION keep a unit, also from behind a cascade');
CALL takes('teams', 'partitions=1 rows=2 skipped=6', '1 2 3 4 5 6', 'the whole of it');
SELECT is(concat_ws('; ', remaining('devices'), remaining('posts', 'author')), '50; NULL', 'other keys act, uncounted');
SELECT retention_add_policy('users', time_column => 'seen', expire_after => '30d', batch_rows => 2) \gset
CALL takes('users', 'rows=3 skipped=3', '1 3 5', 'on a row policy, only the row');
SELECT matches(detail, 'referenced', 'the detail says why') FROM last_pass;

-- 1 <- 2 <- 3 are old; 4 is old, and 5, which references it, is not; 6 references itself; 7 and 8 each other.
CREATE PROCEDURE refill(mode text) LANGUAGE plpgsql AS $$
BEGIN
    DROP TABLE IF EXISTS comments;
    EXECUTE format('CREATE TABLE comments (id int PRIMARY KEY, parent int REFERENCES comments %s, at timestamptz)', mode);
    INSERT INTO comments VALUES (1, NULL, ago(9)), (2, 1, ago(8)), (3, 2, ago(7)), (4, NULL, ago(9)), (5, 4, ago(0)),
                                (6, 6, ago(9)), (7, 8, ago(9)), (8, 7, ago(9));
    PERFORM retention_add_policy('comments', time_column => 'at', expire_after => '5d', batch_rows => 1);
END $$;
CALL refill('');
CALL takes('comments', 'rows=6 skipped=1', '4 5', 'due chains and cycles go in one pass');
CALL takes('comments', 'skipped=1', '4 5', 'a row that a fresh one references stays');
CALL refill('ON DELETE CASCADE');
SELECT retention_alter_policy('comments', batch_rows => 100) \gset
CALL takes('comments', 'rows=6 skipped=1', '4 5', 'a cascade may not reach a row that stays');
CALL refill('ON DELETE CASCADE');
DELETE FROM comments WHERE id > 6;
CALL takes('comments', 'rows=4 skipped=1', '4 5', 'and takes no row uncounted when batches are small');
CALL refill('ON DELETE CASCADE');
CALL takes('comments', 'rows=6 skipped=1', '4 5', 'a cycle goes together, though it is more than a batch');
CALL refill('ON DELETE CASCADE');
UPDATE comments SET at = NULL WHERE id = 3;
SELECT retention_alter_policy('comments', only_where => 'id < 7') \gset
CALL takes('comments', 'rows=1 skipped=4', '1 2 3 4 5 7 8', 'a row that stays keeps all its ancestors');
CALL refill('ON DELETE SET NULL');
CALL takes('comments', 'rows=7', '5', 'SET NULL keeps nothing');
CALL refill('ON DELETE SET NULL');
SELECT retention_add_policy('comments', partition_by => 'id', time_column => 'at', expire_after => '5d', batch_rows => 1, replace => true) \gset
CALL takes('comments', 'partitions=7 rows=7', '5', 'under a partition policy too');

CREATE TABLE ring (id int PRIMARY KEY, next int REFERENCES ring ON DELETE SET NULL, at timestamptz);
CREATE TABLE old_ring (LIKE ring);
INSERT INTO ring SELECT n, n % 5 + 1, ago(20 - n) FROM generate_series(1, 5) n;
INSERT INTO ring VALUES (6, 1, t0());
SELECT retention_add_policy('ring', time_column => 'at', expire_after => '5d', batch_rows => 2, move_to => 'old_ring') \gset
CALL takes('ring', 'rows=5', '6', 'a move takes a cycle of SET NULL keys that is longer than a batch');
SELECT is(remaining('old_ring', 'next'), '1 2 3 4 5', 'with its references');

CREATE TABLE steps (id int PRIMARY KEY, run int, after int REFERENCES steps);
INSERT INTO steps SELECT n, n / 10, CASE WHEN n % 10 > 0 THEN n - 1 END FROM generate_series(10, 39) n;
UPDATE steps SET after = 20 WHERE id = 30;
SELECT retention_add_policy('steps', partition_by => 'run', keep_last => 1, batch_rows => 3) \gset
CALL takes('steps', 'partitions=1 rows=10 skipped=10', NULL, 'references within a unit do not keep it, even if it spans batches');

CREATE TABLE owners (id int PRIMARY KEY, at timestamptz);
CREATE TABLE pets (owner int NOT NULL REFERENCES owners ON DELETE SET NULL);
INSERT INTO owners SELECT n, ago(9) FROM generate_series(1, 9) n;
INSERT INTO pets VALUES (4);
SELECT retention_add_policy('owners', time_column => 'at', expire_after => '5d') \gset
CALL takes('owners', 'rows=8 skipped=1', '4', 'a constraint that the plan cannot foresee keeps only its unit', foreseen => false);

-- Triggers
CREATE TABLE notes (id int, run int, at timestamptz);
CREATE TABLE trash (id int);
CREATE FUNCTION on_delete() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF OLD.id = 2 THEN
        RETURN NULL;
    ELSIF OLD.id = 3 THEN
        UPDATE notes SET run = run WHERE id = 3;
        RETURN NULL;
    END IF;
    INSERT INTO trash VALUES (OLD.id);
    RETURN OLD;
END $$;
CREATE TRIGGER on_delete BEFORE DELETE ON notes FOR EACH ROW EXECUTE FUNCTION on_delete();
INSERT INTO notes SELECT n, (n + 1) / 2, ago(9) FROM generate_series(1, 6) n;
SELECT retention_add_policy('notes', name => 'runs', partition_by => 'run', time_column => 'at', expire_after => '5d') \gset
CALL takes('runs', 'partitions=1 rows=2 skipped=4', '1 2 3 4', 'a unit goes whole or not at all', foreseen => false);
SELECT retention_add_policy('notes', time_column => 'at', expire_after => '5d', batch_rows => 1) \gset
CALL takes('notes', 'rows=2 skipped=2', '2 3', 'a trigger that swallows or rewrites a row makes no loop', foreseen => false);
SELECT is(remaining('trash'), '1 4 5 6', 'triggers see each row that goes');

CREATE TABLE soft (id int, at timestamptz, gone boolean);
INSERT INTO soft VALUES (1, ago(9)), (2, ago(9));
CREATE RULE soften AS ON DELETE TO soft DO INSTEAD UPDATE soft SET gone = true WHERE id = OLD.id;
SELECT retention_add_policy('soft', time_column => 'at', expire_after => '5d') \gset
CALL takes('soft', 'skipped=2', '1 2', 'nor does a rule, whose rows are not counted as purged', foreseen => false);

SELECT * FROM finish();
