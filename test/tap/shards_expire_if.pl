# expire_if on a shard takes the same rows as in a local table.

use strict;
use warnings;

use OverlapTest qw(sql start_shard);
use RetentionTest;
use Test::More;

require_extensions('postgres_fdw');

my $main = start_node('main');
my $shard = start_shard($main, 'east');

my $age = q{time_column => 'at', expire_after => '1 year'};
my %cases = (
	timeless => [ q{dataset_by => 'run'}, '1 3 6' ],
	aged => [ $age, '3 6' ],
	grouped => [ "$age, partition_by => 'run'", '2 3 6 7' ],
	sized => [ q{time_column => 'at', max_total_rows => 2}, '3 6' ]);

for my $name (sort keys %cases)
{
	my ($options, $kept) = @{ $cases{$name} };

	sql($shard, qq{
		CREATE TABLE $name (id, run, at, done) AS VALUES (1, 1, timestamptz '2020-01-01Z', false),
			(2, 2, now(), true), (3, 2, now(), NULL), (4, 3, NULL, true), (5, 3, now(), true),
			(6, 4, NULL, false), (7, 4, '2020-01-01Z', true)});
	sql($main, qq{
		CREATE FOREIGN TABLE $name (id int, run int, at timestamptz, done boolean) SERVER east;
		SELECT retention_add_policy('$name', expire_if => 'done', $options)});
	sql($main, "CALL retention_apply_batched('$name')");
	is(sql($shard, "SELECT string_agg(id::text, ' ' ORDER BY id) FROM $name"), $kept, $name);
	is(sql($main, "SELECT sum(row_count) FROM retention_audit WHERE policy = '$name' AND action = 'purge'"),
		7 - split(' ', $kept), "$name: the audit");
}

sql($main, 'CREATE TABLE uses (id int)');
my (undef, undef, $error) =
  $main->psql('postgres', q{SELECT retention_alter_policy('aged', expire_if => 'id NOT IN (TABLE uses)')});
like($error, qr/expire_if .* cannot be sent/, 'a condition that the shard cannot test is refused');

done_testing();
