-- A pass that has no temporary space plans in slices, and takes nothing that the whole plan keeps.
SELECT no_plan();

-- Runs the policy on two copies of a table: with room, and then with none.
CREATE FUNCTION short_of_space(options text, setup text DEFAULT 'SELECT', OUT status text,
	OUT lost bigint, OUT spared bigint, OUT same_skips boolean, OUT method text)
LANGUAGE plpgsql AS $$
DECLARE
	name text;
	skips bigint[];
BEGIN
	FOREACH name IN ARRAY '{roomy,tight}'::text[] LOOP
		EXECUTE format('CREATE TABLE %I AS SELECT id, id %% 7 AS tenant, id / 2 AS run, id + 1 AS next,
			CASE WHEN id %% 500 > 0 THEN now() - (3001 - id) / 3 * interval ''1 day'' END AS at
			FROM generate_series(1, 3000) id', name);
		EXECUTE format(setup, name);
		EXECUTE format('SELECT retention_add_policy(%L, %s)', name, options);
		IF name = 'tight' THEN
			SET LOCAL work_mem = '64kB';
			SET LOCAL temp_file_limit = 0;
		END IF;
		SELECT a.status, skips || a.skipped_count INTO status, skips FROM retention_apply(name) a;
		RESET work_mem;
		RESET temp_file_limit;
	END LOOP;
	SELECT count(*) FILTER (WHERE tight.id IS NULL), count(*) FILTER (WHERE roomy.id IS NULL)
	INTO lost, spared FROM roomy FULL JOIN tight USING (id);
	same_skips := skips[1] = skips[2];
	SELECT p.method INTO method FROM retention_passes p ORDER BY pass_id DESC LIMIT 1;
	DROP TABLE roomy, tight;
END
$$;

SELECT ok(status = 'done' AND lost = 0 AND spared = 0 AND same_skips AND method ~ 'temporary space',
	format('%s: all that is due goes', options)) || CASE WHEN spared > 0 THEN diag(s) ELSE '' END
FROM (VALUES
	($$dataset_by => 'tenant', time_column => 'at', keep_last => 5$$, 'SELECT'),
	($$time_column => 'at', keep_last => 50$$, $$SELECT retention_hold(%L, 'case', 'tenant = 3 AND id < 700')$$),
	($$keep_last => 20, dataset_by => 'tenant'$$, 'ALTER TABLE %I ADD PRIMARY KEY (id)'),
	($$partition_by => 'run', keep_last => 10$$, 'SELECT'),
	($$partition_by => 'run', time_column => 'at', expire_after => '30 days', keep_if => 'id % 90 = 0'$$, 'SELECT'),
	($$time_column => 'at', expire_after => '500 days', stop_above_percent => 60$$, 'SELECT')
) v (options, setup), short_of_space(options, setup) s;

SELECT ok(status IN ('done', 'more') AND lost = 0 AND spared < 200 AND method ~ 'temporary space',
	format('%s: nearly all that is due goes', options)) || CASE WHEN spared >= 200 THEN diag(s) ELSE '' END
FROM (VALUES
	($$time_column => 'at', keep_last => 1500$$, 'SELECT'),
	($$dataset_by => 'tenant', time_column => 'at', keep_last => 100$$, 'UPDATE %I SET tenant = id %% 2'),
	($$time_column => 'at', max_total_rows => 1500$$, 'SELECT'),
	($$time_column => 'at', max_total_rows => 1500, expire_after => '700 days'$$, 'SELECT'),
	($$time_column => 'at', expire_after => '500 days'$$,
	 'UPDATE %1$I SET next = NULL WHERE id %% 20 = 0; ALTER TABLE %1$I ADD PRIMARY KEY (id), ADD FOREIGN KEY (next) REFERENCES %1$I')
) v (options, setup), short_of_space(options, setup) s;

SELECT is((status, lost)::text, '(more,0)', format('%s: what no slice can judge stays', options))
FROM (VALUES
	($$time_column => 'at', expire_after => '100 days', stop_above_percent => 60$$),
	($$dataset_by => 'tenant', time_column => 'at', max_total_rows => 1500$$)
) v (options), short_of_space(options);

CREATE TABLE partly_dated AS SELECT id % 7 AS tenant, CASE WHEN id % 700 > 0 THEN now() - id * interval '1 hour' END AS at
FROM generate_series(1, 3000) id;
SELECT retention_add_policy('partly_dated', dataset_by => 'tenant', time_column => 'at', keep_last => 5) \gset
SET work_mem = '64kB';
SET temp_file_limit = 0;
SELECT skipped_count FROM retention_apply('partly_dated') \gset
RESET work_mem;
RESET temp_file_limit;
SELECT is((:skipped_count, problem)::text, '(4,)', 'a NULL time in an early slice is counted, and is no problem')
FROM retention_health WHERE policy ~ 'partly_dated';

SELECT * FROM finish();
