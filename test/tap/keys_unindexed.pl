# Where a foreign key has no index, a batch reads the referencing table a few times, and not once a row.

use strict;
use warnings;

use RaceTest;
use Test::More;

my $CHILDREN = 100_000;

# What parallel workers read would be missing from the session's counts.
start_races(conf => 'max_parallel_workers_per_gather = 0');

# Notes how many rows of "children" the session has read by the end of each batch.  The server
# resets that count only when the session is idle.
sql(q{CREATE TABLE public.reads (batch xid8, total bigint);
	  CREATE FUNCTION public.note_reads() RETURNS trigger LANGUAGE plpgsql AS $$
	  BEGIN
		  INSERT INTO public.reads VALUES (pg_current_xact_id(), pg_stat_get_xact_tuples_returned('family.children'::regclass));
		  RETURN NULL;
	  END $$;
	  CREATE TRIGGER note_reads AFTER INSERT ON _retention.audit FOR EACH STATEMENT
		  WHEN (current_setting('race.counter', true) <> '') EXECUTE FUNCTION public.note_reads();
	  CREATE VIEW public.scans AS
	  SELECT batch, max(total) - lag(max(total), 1, 0::bigint) OVER (ORDER BY batch) AS rows_read FROM public.reads GROUP BY batch});

# Of 4,000 parents, 2,000 are due.  Every tenth of those has a child.
sub load_family
{
	my ($action, $related, $options) = @_;

	empty_shape('family');
	sql(qq{TRUNCATE reads;
		   CREATE TABLE parents (id integer PRIMARY KEY, at timestamptz, padding char(200) DEFAULT '');
		   INSERT INTO parents SELECT id, now() - CASE WHEN id <= 2000 THEN 5000 - id ELSE 1 END * interval '1 day'
		   FROM generate_series(1, 4000) id;
		   CREATE TABLE children AS
		   SELECT CASE WHEN n <= 200 THEN n * 10 ELSE 2001 + n % 2000 END AS parent FROM generate_series(1, $CHILDREN) n;
		   ALTER TABLE children ADD FOREIGN KEY (parent) REFERENCES parents ON DELETE $action;
		   ANALYZE parents, children;
		   SELECT retention_add_policy('parents', name => 'family', time_column => 'at', expire_after => '30 days',
									   batch_rows => 300 $options)});
	sql(q{SELECT retention_add_related('family', 'children')}) if $related;
	return;
}

sub most_scans
{
	return sql("SELECT ceil(max(rows_read) / $CHILDREN.0) FROM scans");
}

for my $options ('', ', keep_last => 1')
{
	for my $key ([ 'CASCADE', 0 ], [ 'SET NULL', 0 ], [ 'RESTRICT', 0 ], [ 'NO ACTION', 0 ], [ 'NO ACTION', 1 ], [ 'CASCADE', 1 ])
	{
		my ($action, $related) = @$key;
		my $name = $action . ($related ? ', related' : '') . $options;
		my $taken = !$related && $action =~ /RESTRICT|NO ACTION/ ? 1800 : 2000;

		load_family($action, $related, $options);
		is(finish(launch_pass()) . last_pass('status, row_count'), "done|$taken", "$name: the pass takes all that it may");
		like(last_pass('method'), qr/keys as sets/, "$name: it follows the key as a set");
		cmp_ok(sql('SELECT count(*) FROM scans'), '>=', 5, "$name: in several batches");

		# The first batch's count includes the plan.
		cmp_ok(most_scans(), '<=', 5, "$name: none of which reads the children more than a few times")
		  or diag(sql('TABLE scans'));
	}
}

load_family('CASCADE', 0, '');
finish(launch_pass('SET retention.fast_paths = off', q{CALL retention_apply_batched('family', row_limit => 40)}));
like(last_pass('method'), qr/keys by the server/, 'without fast paths, the server follows the key');
cmp_ok(most_scans(), '>', 5, 'and the same measure shows its scan for each row');

done_testing();
