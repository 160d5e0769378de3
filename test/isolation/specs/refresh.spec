# A row that the application refreshes during a pass stays, with its children, and two passes do not
# collide.

setup
{
	SET client_min_messages = warning;
	CREATE TABLE orders (id integer PRIMARY KEY, at timestamptz);
	CREATE TABLE items (id integer REFERENCES orders);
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
	DROP TABLE items, orders;
	DROP FUNCTION gate CASCADE;
}

session application
setup		{ SET client_min_messages = warning; }
step relate	{ INSERT INTO items SELECT id FROM orders; SELECT FROM retention_add_related('orders', 'items'); }
step close	{ SELECT FROM pg_advisory_lock(1); }
step open	{ SELECT FROM pg_advisory_unlock(1); }
step begin	{ BEGIN; }
step refresh	{ UPDATE orders SET at = now() WHERE id = 5; }
step commit	{ COMMIT; }
step rival	{ SELECT status, row_count FROM retention_apply('orders'); }

session pass
setup		{ SET client_min_messages = warning; SET retention.lock_timeout = '10ms'; }
step purge	{ CALL retention_apply_batched('orders'); }
step atomic	{ SELECT status, row_count, related_count FROM retention_apply('orders'); }
step look
{
	SELECT ARRAY(TABLE items) AS items, ARRAY(SELECT id FROM orders) AS orders, status, row_count
	FROM retention_passes WHERE policy = 'orders' AND status <> 'busy' ORDER BY pass_id DESC LIMIT 1;
}

permutation close purge refresh open look
permutation relate close purge refresh open look
permutation relate close atomic refresh open look

# The refresh has not committed when the pass comes to the row.
permutation relate begin refresh purge(*) look commit purge look

permutation close purge rival open look
permutation begin rival atomic commit look
