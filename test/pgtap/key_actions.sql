-- What foreign keys set off beyond a plain cascade: chains of updates, second keys, and moves.
\ir ../lib/agreement.sql
SELECT no_plan();

-- A move keeps the references that ON DELETE SET NULL would blank before their rows are moved.
CREATE TABLE mail (id int PRIMARY KEY, answers int REFERENCES mail ON DELETE SET NULL, at timestamptz);
CREATE INDEX ON mail (answers);
CREATE TABLE old_mail (LIKE mail);
INSERT INTO mail SELECT n, nullif(n - 1, 0), ago(CASE WHEN n <= 40 THEN 100 - n ELSE 0 END) FROM generate_series(1, 41) n;
SELECT retention_add_policy('mail', time_column => 'at', expire_after => '30d', move_to => 'old_mail', batch_rows => 3) \gset
CALL takes('mail', 'rows=40', '41', 'a chain that is longer than a batch is moved');
SELECT is(count(*) FILTER (WHERE answers = id - 1), 39::bigint, 'with all its references') FROM old_mail;
SELECT is(answers, NULL, 'and the key blanks only the row that stays') FROM mail;

CREATE TABLE orders (id int PRIMARY KEY, at timestamptz);
CREATE TABLE addresses (id int PRIMARY KEY, "order" int REFERENCES orders);
CREATE TABLE parcels ("order" int REFERENCES orders, address int REFERENCES addresses ON DELETE SET NULL);
CREATE TABLE old_orders (LIKE orders);
CREATE TABLE old_addresses (LIKE addresses);
CREATE TABLE old_parcels (LIKE parcels);
INSERT INTO orders VALUES (1, ago(50)), (2, ago(40));
INSERT INTO addresses SELECT n, 1 FROM generate_series(1, 5) n;
INSERT INTO parcels SELECT 1 + n / 5, n FROM generate_series(1, 5) n;
SELECT retention_add_policy('orders', time_column => 'at', expire_after => '30d', move_to => 'old_orders', batch_rows => 2),
       retention_add_related('orders', 'parcels', move_to => 'old_parcels'),
       retention_add_related('orders', 'addresses', move_to => 'old_addresses') \gset
CALL takes('orders', 'rows=2 related=10', '', 'related rows that reference each other are moved');
SELECT is(remaining('old_parcels', 'address'), '1 2 3 4 5', 'with their references, within a unit and across units');

-- Updates that a key passes on.
CREATE TABLE users (id int PRIMARY KEY, at timestamptz);
CREATE TABLE badges (holder int UNIQUE REFERENCES users ON DELETE SET NULL);
CREATE TABLE visits (holder int REFERENCES badges (holder) ON UPDATE CASCADE);
CREATE TABLE fines (holder int REFERENCES badges (holder));
INSERT INTO users SELECT n, ago(50) FROM generate_series(1, 3) n;
INSERT INTO badges SELECT id FROM users;
INSERT INTO visits VALUES (1), (3);
INSERT INTO fines VALUES (2);
SELECT retention_add_policy('users', time_column => 'at', expire_after => '30d'), retention_hold('visits', 'case', 'holder = 1') \gset
SELECT is(reasons('users'), 'expire_after=1, hold=1, referenced=1', 'SET NULL is followed through ON UPDATE');
CALL takes('users', 'rows=1 skipped=2', '1 2', 'so a held row is not changed');

CREATE TABLE people (id int, email text, login text GENERATED ALWAYS AS (lower(email)) STORED UNIQUE, at timestamptz);
CREATE TABLE posts (login text REFERENCES people (login) ON UPDATE CASCADE);
INSERT INTO people (id, email, at) VALUES (1, 'A', ago(50)), (2, 'B', ago(50));
INSERT INTO posts VALUES ('a'), ('b');
SELECT retention_add_policy('people', time_column => 'at', expire_after => '30d', archive_set => 'email = NULL'),
       retention_hold('posts', 'case', $$login = 'a'$$) \gset
CALL takes('people', 'rows=1 skipped=1', NULL, 'an archive is followed through a generated column');
SELECT is(remaining('posts', 'login'), 'a NULL', 'so its held child stays as it is');

-- Two keys to one table.
CREATE TABLE accounts (id int PRIMARY KEY, at timestamptz);
CREATE TABLE transfers (payer int REFERENCES accounts ON DELETE CASCADE, payee int REFERENCES accounts ON DELETE CASCADE);
INSERT INTO accounts VALUES (1, ago(50)), (2, ago(49)), (3, ago(0));
INSERT INTO transfers VALUES (1, 2), (2, 1), (3, 1), (3, 3);
SELECT retention_add_policy('accounts', time_column => 'at', expire_after => '30d', batch_rows => 2),
       retention_add_related('accounts', 'transfers', 'payer = id') \gset
CALL takes('accounts', 'rows=2 related=3', '3', 'a related row is counted whichever key takes it');

CREATE TABLE sales (id int PRIMARY KEY, at timestamptz);
CREATE TABLE lines (id int PRIMARY KEY, sale int REFERENCES sales ON DELETE CASCADE);
CREATE TABLE refunds (sale int REFERENCES sales ON DELETE CASCADE, line int REFERENCES lines);
INSERT INTO sales VALUES (1, ago(50)), (2, ago(50)), (3, ago(0));
INSERT INTO lines VALUES (1, 1), (2, 2);
INSERT INTO refunds VALUES (1, 1), (3, 2);
SELECT retention_add_policy('sales', time_column => 'at', expire_after => '30d') \gset
CALL takes('sales', 'rows=1 skipped=1', '2 3', 'a row that the unit''s own cascade takes does not keep it');

CREATE TABLE teams (id int PRIMARY KEY, at timestamptz);
CREATE TABLE projects (id int PRIMARY KEY, team int REFERENCES teams ON DELETE CASCADE);
CREATE TABLE tasks (project int REFERENCES projects ON DELETE CASCADE, team int REFERENCES teams);
INSERT INTO teams VALUES (1, ago(50));
INSERT INTO projects VALUES (1, 1);
INSERT INTO tasks VALUES (1, 1);
SELECT retention_add_policy('teams', time_column => 'at', expire_after => '30d') \gset
CALL takes('teams', 'skipped=1', '1', 'unless the server checks its key before that cascade');

CREATE TABLE boards (id int PRIMARY KEY, at timestamptz);
CREATE TABLE notes (id int PRIMARY KEY, board int REFERENCES boards, reply_to int REFERENCES notes ON DELETE CASCADE);
CREATE TABLE files (note int REFERENCES notes ON DELETE CASCADE);
INSERT INTO boards VALUES (1, ago(50)), (2, ago(50));
INSERT INTO notes VALUES (2, 2, NULL), (1, 1, 2);
INSERT INTO files VALUES (1);
SELECT retention_add_policy('boards', time_column => 'at', expire_after => '30d'), retention_add_related('boards', 'notes'),
       retention_add_related('boards', 'files', via => 'notes'), retention_hold('files', 'case') \gset
CALL takes('boards', 'skipped=2', '1 2', 'a held row keeps each unit that reaches it');

SELECT * FROM finish();
