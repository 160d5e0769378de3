# What the tests of several servers share: a hot and a cold node, each with a table "events", and
# query nodes whose view "events" reads both.

package OverlapTest;

use strict;
use warnings;

use Exporter qw(import);
use JSON::PP qw(decode_json);
use RetentionTest;

our @EXPORT =    ## no critic (ProhibitAutomaticExportation)
  qw(sql sql_error link_server start_shard start_data_node start_query_node add_query_node load_days served report
  in_background);

my $COLUMNS = 'day date, country text, currency text, amount integer, copy text';

sub sql
{
	my ($node, $sql) = @_;

	return $node->safe_psql('postgres', $sql);
}

# What the statements print as errors, warnings and notices.
sub sql_error
{
	my ($node, $sql) = @_;
	my (undef, undef, $error) = $node->psql('postgres', $sql);

	return $error;
}

# On $from, a foreign server for $to, by default under its name, and a user mapping for the superuser.
sub link_server
{
	my ($from, $to, $name) = @_;
	my ($host, $port) = ($to->host, $to->port);

	$name //= $to->name;

	sql($from, qq{
		SET client_min_messages = warning;
		CREATE SERVER IF NOT EXISTS $name FOREIGN DATA WRAPPER postgres_fdw
			OPTIONS (host '$host', port '$port', dbname 'postgres');
		CREATE USER MAPPING IF NOT EXISTS FOR postgres SERVER $name OPTIONS (user 'postgres')});
	return;
}

# A server without the extension, which $main reaches through postgres_fdw.  A statement trigger
# that calls its defer_all() leaves deferrable constraints to the commit, where no pass foresees them.
sub start_shard
{
	my ($main, $name) = @_;
	my $shard = new_node($name);

	$shard->start;
	sql($shard, q{
		CREATE FUNCTION defer_all() RETURNS trigger LANGUAGE plpgsql
			AS 'BEGIN SET CONSTRAINTS ALL DEFERRED; RETURN NULL; END'});
	sql($main, 'SET client_min_messages = warning; CREATE EXTENSION IF NOT EXISTS postgres_fdw');
	link_server($main, $shard);
	return $shard;
}

# Copying the first node is quicker than initdb.
my $first_node;

sub start_copy
{
	my ($name) = @_;
	my $node;

	if ($first_node)
	{
		$node = PostgreSQL::Test::Cluster->new($name);
		$node->init_from_backup($first_node, 'empty');
	}
	else
	{
		$node = $first_node = new_node($name);
		$node->backup_fs_cold('empty');
	}
	$node->start;
	sql($node, 'CREATE EXTENSION retention; CREATE EXTENSION postgres_fdw');
	return $node;
}

# Its rows have its name in the column "copy".
sub start_data_node
{
	my ($name) = @_;
	my $node = start_copy($name);

	sql($node, "CREATE TABLE events ($COLUMNS DEFAULT '$name'); CREATE INDEX ON events (day)");
	return $node;
}

# Its foreign tables have the names of the data nodes.
sub start_query_node
{
	my ($name, $column, @sources) = @_;
	my $node = start_copy($name);
	my $names = join ',', map { $_->name } @sources;

	for my $source (@sources)
	{
		my $server = $source->name;

		link_server($node, $source);
		sql($node,
			"CREATE FOREIGN TABLE $server ($COLUMNS) SERVER $server OPTIONS (table_name 'events')");
	}
	sql($node, "SELECT retention_create_overlap('events', '$column', '{$names}')");
	return $node;
}

sub add_query_node
{
	my ($data, $query, $column) = @_;
	my ($server, $source) = ($query->name, $data->name);

	link_server($data, $query);
	sql($data, "SELECT retention_add_query_node('events', '$column', '$server', '$source')");
	return;
}

# 100 rows for each of these days, counted from 2020-01-01 as day 1.
sub load_days
{
	my ($node, $first, $last) = @_;

	sql($node, qq{
		INSERT INTO events (day, amount)
		SELECT date '2019-12-31' + d, n FROM generate_series($first, $last) d, generate_series(1, 100) n});
	return;
}

# Which copy serves how many rows of each day, as in "1 cold 100, 2 hot 100".
sub served
{
	my ($node) = @_;

	return sql($node, q{
		SELECT string_agg(concat_ws(' ', day - '2019-12-31', copy, n), ', ' ORDER BY day, copy)
		FROM (SELECT day, copy, count(*) AS n FROM events GROUP BY 1, 2) days});
}

# Runs retention_mask or retention_unmask, and gives its report as a hash.
sub report
{
	my ($node, $call) = @_;
	my ($success, $succeeded, $failed) = split /\|/, sql($node, $call), 3;

	return { success => $success, succeeded => $succeeded, failed => decode_json($failed) };
}

# Starts a statement.  The function that this returns waits for it, and gives all that it printed.
sub in_background
{
	my ($node, $sql) = @_;
	my $output = '';
	my $run = IPC::Run::start([ 'psql', '-XAtq', '-d', $node->connstr('postgres'), '-c', $sql ],
		'>&', \$output, IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));

	return sub { $run->finish; chomp $output; return $output };
}

1;
