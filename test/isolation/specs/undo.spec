# A label that is renamed while a purge is storing it is followed all the same.

setup
{
	SET client_min_messages = warning;
	CREATE TYPE door AS ENUM ('open', 'shut');
	CREATE TABLE doors AS SELECT 'open'::door AS state, date '2020-01-01' AS at;
	SELECT retention_add_policy('doors', time_column => 'at', expire_after => '1 day', undo_for => '1 day');
}

teardown
{
	DROP TABLE doors;
	DROP TYPE door;
}

session purger
setup			{ SET client_min_messages = warning; }
step purge		{ BEGIN; SELECT row_count FROM retention_apply('doors'); }
step commit		{ COMMIT; }
step restore	{ SELECT restored FROM retention_restore('doors'); }
step look		{ SELECT state FROM doors; }

session migration
step rename		{ ALTER TYPE door RENAME VALUE 'open' TO 'ajar'; }

permutation purge rename commit restore look
