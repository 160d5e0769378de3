# Once a hold has committed, or a row has come into its condition, no later batch removes the row.

setup
{
	SET client_min_messages = warning;
	CREATE TABLE orders (id integer PRIMARY KEY, at timestamptz, disputed boolean);
	INSERT INTO orders SELECT n, timestamptz '2020-01-01' + n * interval '1 day' FROM generate_series(1, 6) n;
	SELECT FROM retention_add_policy('orders', time_column => 'at', expire_after => '30 days', batch_rows => 2);
	-- The gate: a batch that took rows waits for advisory lock 1 just before it commits.
	CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0
		AS $$BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END$$;
	CREATE TRIGGER gate AFTER INSERT ON _retention.audit FOR EACH ROW
		WHEN (NEW.row_count > 0) EXECUTE FUNCTION gate();
}

teardown
{
	DROP TABLE IF EXISTS invoices, orders;
	DROP FUNCTION gate CASCADE;
}

session gatekeeper
step close	{ SELECT FROM pg_advisory_lock(1); }
step open	{ SELECT FROM pg_advisory_unlock(1); }

session lawyer
setup		{ SET client_min_messages = warning; }
step hold_all	{ SELECT FROM retention_hold('orders', 'lawsuit'); }
step hold_some	{ SELECT FROM retention_hold('orders', 'lawsuit', 'disputed OR id = 4'); }
step dispute	{ UPDATE orders SET disputed = true WHERE id = 5; }
step hold_invoices
{
	CREATE TABLE invoices (id integer REFERENCES orders ON DELETE CASCADE, disputed boolean);
	INSERT INTO invoices SELECT id FROM orders;
	SELECT FROM retention_hold('invoices', 'lawsuit', 'disputed');
}
step dispute_invoices	{ UPDATE invoices SET disputed = true WHERE id = 5; INSERT INTO invoices VALUES (6, true); }
step begin	{ BEGIN; }
step commit	{ COMMIT; }

session pass
setup		{ SET client_min_messages = warning; SET retention.lock_timeout = '100s'; }
step hurry	{ SET retention.lock_timeout = '10ms'; }
step purge	{ CALL retention_apply_batched('orders'); }
step look
{
	SELECT ARRAY(SELECT id FROM orders ORDER BY 1) AS orders, status, row_count, skipped_count
	FROM retention_passes WHERE policy = 'orders' ORDER BY pass_id DESC LIMIT 1;
}

# A hold waits for the open batch, and binds the next.
permutation close purge(hold_all) hold_all open look
permutation close purge(hold_some) hold_some open look

# A pass waits for a hold that has not committed.
permutation begin hold_all purge commit look

permutation hold_some close purge dispute open look
permutation hold_invoices close purge dispute_invoices open look

# The rows come into the condition in a transaction that is still open.
permutation hurry hold_invoices begin dispute_invoices purge(*) look commit purge look
