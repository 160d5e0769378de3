# What the tests of dumps and upgrades share: filling a database, and describing it.

package FilledDatabase;

use strict;
use warnings;

use Exporter qw(import);

our @EXPORT =    ## no critic (ProhibitAutomaticExportation)
  qw(fill stored_state user_rows apply_all $FILLED_ROWS $PURGED_ROWS);

# What user_rows() gives after fill(), and after apply_all().
our $FILLED_ROWS = 'orders 93, items 93, results 27, old_results 3, logs 90 in 3 leaves, addresses 10';
our $PURGED_ROWS = 'orders 58, items 58, results 12, old_results 18, logs 29 in 2 leaves, addresses 0';

sub fill
{
	my ($node, $database) = @_;

	$node->safe_psql('postgres', 'CREATE ROLE alice')
	  if !$node->safe_psql('postgres', q{SELECT to_regrole('alice')});
	$node->safe_psql($database, '\i test/upgrade/fill.sql');
	return;
}

# The rows of the views that a dump or an upgrade must leave as they are, less these columns.
sub stored_state
{
	my ($node, $database, @without) = @_;
	my $without = join ',', @without;

	return $node->safe_psql(
		$database,
		join ';',
		'SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE NOT tgisinternal ORDER BY 1',
		map { "SELECT '$_', to_jsonb(v) - '{$without}'::text[] FROM retention_$_ v ORDER BY 2" }
		  qw(policies related holds audit passes runs expiry));
}

sub user_rows
{
	my ($node, $database) = @_;

	return $node->safe_psql(
		$database, q{SET search_path = "Shop";
		SELECT format('orders %s, items %s, results %s, old_results %s, logs %s in %s leaves, addresses %s',
			(SELECT count(*) FROM orders), (SELECT count(*) FROM items), (SELECT count(*) FROM results),
			(SELECT count(*) FROM old_results), (SELECT count(*) FROM logs),
			(SELECT count(*) FROM pg_partition_tree('logs') WHERE isleaf), (SELECT count(address) FROM visits))});
}

# Gives the status of each policy but the TTL, as in "blank done, logs done".
sub apply_all
{
	my ($node, $database) = @_;

	return $node->safe_psql($database,
		q{SELECT string_agg(policy || ' ' || status, ', ' ORDER BY policy) FROM retention_apply()
		  WHERE action <> 'drop'});
}

1;
