# Placeholders and the far future stay on a shard, as they do in a local table.

use strict;
use warnings;

use OverlapTest qw(sql start_shard);
use RetentionTest;
use Test::More;

require_extensions('postgres_fdw');

my $main = start_node('main');
my $shard = start_shard($main, 'east');

my %cases = (
	aged => [ q{expire_after => '1 year'}, '1 2 5' ],
	grouped => [ q{expire_after => '1 year', partition_by => 'run'}, '1 2 3 5' ],
	ranked => [ 'keep_last => 1', '1 2 4 5' ]);

for my $name (sort keys %cases)
{
	my ($options, $kept) = @{ $cases{$name} };

	sql($shard, qq{
		CREATE TABLE $name (id, run, at) AS VALUES (1, 1, timestamptz '0001-01-01Z'), (2, 2, '1970-01-01Z'),
			(3, 2, '1965-01-01Z'), (4, 3, '2020-01-01Z'), (5, 4, '2150-01-01Z')});
	sql($main, qq{
		CREATE FOREIGN TABLE $name (id int, run int, at timestamptz) SERVER east;
		SELECT retention_add_policy('$name', time_column => 'at', time_zone => 'America/Lima', $options)});
	sql($main, "CALL retention_apply_batched('$name')");
	is(sql($shard, "SELECT string_agg(id::text, ' ' ORDER BY id) FROM $name"), $kept, $name);
}

done_testing();
