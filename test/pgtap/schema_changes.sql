-- A policy refuses no DDL: it follows, goes or breaks.
\ir ../lib/agreement.sql
SELECT no_plan();

CREATE ROLE heir;
CREATE ROLE founder;
CREATE SCHEMA attic;
CREATE SCHEMA front;
GRANT USAGE ON SCHEMA front TO PUBLIC;
SET search_path = public, tap;

-- What a pass does after the DDL, or its error.
CREATE FUNCTION after(ddl text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    outcome text;
BEGIN
    CREATE TABLE loans (id int PRIMARY KEY, branch int, run int, due timestamptz, closed boolean, amount int, spare int);
    CREATE TABLE fees (loan int REFERENCES loans);
    CREATE TABLE disputes (loan int);
    CREATE FUNCTION large(amount int) RETURNS boolean LANGUAGE sql AS 'SELECT amount > 100';
    INSERT INTO loans SELECT n, n % 2, n, ago(9), true, 1 FROM generate_series(1, 4) n;
    INSERT INTO fees VALUES (2);
    INSERT INTO disputes VALUES (4);
    SET LOCAL search_path = front, public, tap;
    PERFORM retention_add_policy('loans', dataset_by => 'branch', partition_by => 'run', time_column => 'due', expire_after => '1d',
                                 only_where => 'closed', keep_if => 'large(loans.amount) OR EXISTS (SELECT FROM disputes WHERE loan = id)');
    PERFORM retention_add_related('loans', 'fees'), retention_set_override('loans', '{"branch": 1}', forever => true);
    SET LOCAL search_path = public, tap;
    EXECUTE ddl;
    BEGIN
        outcome := applied('loans');
    EXCEPTION WHEN OTHERS THEN
        outcome := SQLERRM;
    END;
    RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
    RETURN outcome;
END $$;

SELECT is(after(ddl), 'partitions=1 rows=1 related=1', 'it works after ' || ddl)
FROM unnest(ARRAY[
    'ALTER TABLE loans RENAME TO credits', 'ALTER TABLE loans SET SCHEMA attic', 'ALTER TABLE fees RENAME TO charges',
    'ALTER TABLE loans SET SCHEMA attic; ALTER SCHEMA attic RENAME TO loft',
    'ALTER TABLE loans RENAME due TO "Due On"', 'ALTER TABLE loans RENAME branch TO office', 'ALTER TABLE loans RENAME run TO "select"',
    'ALTER TABLE loans RENAME closed TO ended', 'ALTER TABLE fees RENAME loan TO credit',
    'ALTER TABLE loans RENAME due TO old_due; ALTER TABLE loans ADD due timestamptz DEFAULT now()',
    'ALTER TABLE loans DROP spare, ADD extra text', 'ALTER TABLE loans ALTER spare TYPE text', 'CLUSTER loans USING loans_pkey',
    'CREATE TEMP TABLE disputes (loan int)', 'CREATE OR REPLACE FUNCTION large(amount int) RETURNS boolean LANGUAGE sql RETURN amount > 5',
    $$ALTER TABLE loans ALTER due TYPE date; SELECT retention_alter_policy('loans', time_column => 'due')$$,
    $$ALTER TABLE loans RENAME amount TO sum; SELECT retention_alter_policy('loans', keep_if => 'id = 4')$$,
    $$ALTER TABLE loans RENAME TO credits; SELECT retention_alter_policy('loans', keep_if => 'credits.id = 4')$$,
    $$ALTER TABLE loans RENAME TO credits; SELECT retention_alter_policy('loans', only_where => 'credits.closed')$$]) ddl;

SELECT matches(after(ddl), 'broken.*' || cause, 'it is broken after ' || ddl)
FROM (VALUES ('ALTER TABLE loans DROP due', 'due'), ('ALTER TABLE loans DROP due, ADD due timestamptz', 'time_column'),
             ('ALTER TABLE loans ALTER due TYPE timestamp', 'time_column'), ('ALTER TABLE loans ALTER run TYPE text', 'partition_by'),
             ('ALTER TABLE loans DROP branch', 'branch'), ('ALTER TABLE loans RENAME amount TO sum', 'keep_if'),
             ('ALTER TABLE loans RENAME amount TO sum; ALTER TABLE loans RENAME spare TO amount', 'keep_if'),
             ('ALTER TABLE disputes ADD id int', 'keep_if'), ('DROP TABLE disputes', 'keep_if'), ('CREATE TABLE front.disputes (loan int)', 'keep_if'),
             ('DROP FUNCTION large', 'keep_if'), ('CREATE FUNCTION front.large(int) RETURNS boolean LANGUAGE sql RETURN false', 'keep_if'),
             ('ALTER TABLE fees DROP loan', 'join_on'), ('ALTER TABLE fees ALTER loan TYPE bigint', 'join_on'),
             ($$ALTER TABLE loans ALTER due TYPE date; SELECT retention_pause(), retention_resume()$$, 'time_column'),
             ($$ALTER TABLE loans DROP due; SELECT retention_remove_related('loans', 'fees')$$, 'due')) v (ddl, cause);

SELECT is(after('DROP TABLE fees'), 'partitions=1 rows=1', 'a related table that is dropped leaves the policy');
SELECT matches(after('DROP TABLE loans CASCADE; CREATE TABLE loans (due timestamptz)'), 'does not exist', 'a policy goes with its table');
SELECT matches(after('ALTER TABLE loans SET SCHEMA attic; DROP SCHEMA attic CASCADE'), 'does not exist', 'also by a cascade');
SELECT is(after('ALTER TABLE loans OWNER TO heir'), 'paused', 'a change of owner pauses it');
SELECT is(after('ALTER TABLE loans OWNER TO heir; ALTER TABLE loans OWNER TO CURRENT_USER'), 'paused', 'and changing back does not resume it');
SELECT is(after('ALTER TABLE loans OWNER TO founder; SELECT retention_resume(policy) FROM retention_policies; REASSIGN OWNED BY founder TO heir'), 'paused', 'REASSIGN OWNED pauses it too');
SELECT is(after('ALTER TABLE loans OWNER TO heir; GRANT ALL ON fees, disputes TO heir; SET LOCAL ROLE heir; SELECT retention_resume()'),
          'partitions=1 rows=1 related=1', 'the new owner resumes it');

CREATE TABLE feed (id int, at date) PARTITION BY RANGE (at);
CREATE TABLE feed_1 PARTITION OF feed FOR VALUES FROM ('2020-01-01') TO ('2021-01-01');
CREATE TABLE feed_2 (at date, id int);
INSERT INTO feed_1 VALUES (1, '2020-01-01');
INSERT INTO feed_2 VALUES ('2021-01-01', 2);
SELECT retention_add_policy('feed', expire_after => '1y'), retention_add_policy('feed_1', time_column => 'at', expire_after => '100y') \gset
ALTER TABLE feed ATTACH PARTITION feed_2 FOR VALUES FROM ('2021-01-01') TO ('2022-01-01');
ALTER TABLE feed RENAME at TO day;
SELECT is(predicted('feed_1'), 'nothing', 'a rename in the parent reaches the policy of a leaf');
ALTER TABLE feed DETACH PARTITION feed_1;
CALL takes('feed', 'rows=1', '', 'a policy covers the leaves that its table has now');
SELECT is(remaining('feed_1'), '1', 'and no others');
DROP TABLE feed, feed_1;
SELECT lives_ok('DROP ROLE heir, founder', 'nothing depends on a former owner');

-- The definition of a policy whose expressions name a table that has since been renamed.
CREATE TABLE "Old.Name" (id int, at timestamptz, note text);
CREATE TABLE parts (id int, spare boolean);
SELECT retention_add_policy('"Old.Name"', name => 'renamed', time_column => 'coalesce("Old.Name".at, now())', expire_after => '1d',
                            keep_if => $$EXISTS (SELECT FROM parts WHERE parts.id = public."Old.Name" . id) OR note = '"Old.Name".id'$$,
                            archive_set => 'note = "Old.Name".id::text || "Old.Name".id',
                            only_where => 'note IS NULL') \gset
SELECT retention_add_policy('parts', time_column => 'to_timestamp(id)', expire_after => '1d'),
       retention_add_related('parts', '"Old.Name"', 'id', only_where => '"Old.Name".note IS NULL') \gset
ALTER TABLE "Old.Name" RENAME TO "New";
SELECT string_agg(definition, E'\n') AS definitions FROM retention_policies WHERE policy IN ('renamed', 'parts') \gset
SELECT retention_remove_policy('renamed'), retention_remove_policy('parts') \gset
SELECT lives_ok(:'definitions', 'a definition names the table as it is called now');
SELECT is(keep_if, $$EXISTS (SELECT FROM parts WHERE parts.id = "New". id) OR note = '"Old.Name".id'$$, 'and changes nothing else')
FROM retention_policies WHERE policy = 'renamed';

CREATE TYPE reading AS (id int, at timestamptz);
CREATE TABLE readings OF reading;
INSERT INTO readings VALUES (1, ago(9));
SELECT retention_add_policy('readings', time_column => 'at', expire_after => '1d') \gset
ALTER TYPE reading RENAME ATTRIBUTE at TO taken CASCADE;
SELECT is(predicted('readings'), 'rows=1', 'a column of a typed table is followed through its type');

SELECT retention_hold('readings', 'case', 'id = 2') AS hold \gset
ALTER TYPE reading RENAME ATTRIBUTE id TO number CASCADE;
SELECT matches(detail, format('hold %s holds its whole table', :hold), 'a pass says why a hold covers more') FROM retention_apply('readings');

CREATE TYPE stage AS ENUM ('open', 'closed');
CREATE TABLE cases AS SELECT 'open'::stage AS stage, ago(10) AS at;
SELECT retention_add_policy('cases', time_column => 'at', expire_after => '1d', keep_if => $$stage = 'open'$$) \gset
ALTER TYPE stage RENAME VALUE 'open' TO 'active';
ALTER TYPE stage ADD VALUE 'open';
SELECT is(state, 'broken', 'a label that passes to another value of an enum breaks the policy') FROM retention_health WHERE policy = 'cases';

SELECT * FROM finish();
