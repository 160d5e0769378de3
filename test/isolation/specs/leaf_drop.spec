# The drop of a leaf gives way to a long reader, and loses no concurrent insert.

setup
{
	SET client_min_messages = warning;
	CREATE TABLE logs (id integer, at timestamptz, pinned boolean DEFAULT false) PARTITION BY RANGE (at);
	CREATE TABLE logs_old PARTITION OF logs FOR VALUES FROM ('2020-01-01') TO ('2020-02-01');
	CREATE TABLE logs_new PARTITION OF logs FOR VALUES FROM ('2020-02-01') TO (MAXVALUE);
	CREATE TABLE logs_rest PARTITION OF logs DEFAULT;
	INSERT INTO logs VALUES (1, '2020-01-10'), (2, '2020-01-20'), (3, now());
	SELECT FROM retention_add_policy('logs', expire_after => '30 days', keep_if => 'pinned');
}

teardown
{
	DROP TABLE logs;
}

session application
setup		{ SET client_min_messages = warning; }
step begin	{ BEGIN; }
step read	{ SELECT count(*) FROM logs; }
step insert_old	{ INSERT INTO logs VALUES (4, '2020-01-15'); }
step insert_pinned	{ INSERT INTO logs VALUES (5, '2020-01-15', true); }
step insert_in_leaf	{ INSERT INTO logs_old VALUES (6, '2020-01-15', true); }
step hold	{ SELECT FROM retention_hold('logs_old', 'lawsuit', 'id = 2'); }
step commit	{ COMMIT; }

session pass
setup		{ SET client_min_messages = warning; SET retention.lock_timeout = '100s'; }
step hurry	{ SET retention.lock_timeout = '10ms'; }
step purge	{ CALL retention_apply_batched('logs'); }
step atomic	{ BEGIN; SELECT status, row_count FROM retention_apply('logs'); }
step end	{ COMMIT; }
step look
{
	SELECT ARRAY(SELECT id FROM logs ORDER BY 1) AS logs, to_regclass('logs_old') AS leaf, status, row_count
	FROM retention_passes WHERE policy = 'logs' ORDER BY pass_id DESC LIMIT 1;
}

permutation hurry begin read purge(*) look read commit purge look

# A row that arrives before the drop is counted, or keeps the leaf.
permutation begin insert_old purge commit look
permutation begin insert_pinned purge commit look
permutation begin insert_in_leaf purge commit look
permutation begin hold purge commit look

# A row that arrives during the drop goes to another leaf.
permutation atomic insert_pinned end look
