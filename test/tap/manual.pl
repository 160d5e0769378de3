# The examples in the README and the manual run and print what their page shows, the links lead
# somewhere, and the reference is complete.  test/lib/ManualPage.pm says how examples are marked.
#
# scripts/manual sets two variables.  With RETENTION_PAGES, only those pages are checked.  With
# RETENTION_ACCEPTED, a page whose output differs passes, and is written below that directory.

use strict;
use warnings;

use File::Basename qw(basename dirname);
use ManualPage qw(run_examples);
use PostgreSQL::Test::Utils qw(append_to_file slurp_file);
use RetentionTest;
use Test::More;

my $node = start_node('main');
my @chosen = split q{ }, $ENV{RETENTION_PAGES} // q{};
my @pages = @chosen ? @chosen : ('README.md', 'CHANGELOG.md', glob 'docs/*.md');

# Queries to run in a page's database after its examples, with their results.
my %afterwards = (
	'README.md' => [
		'SELECT count(*), (SELECT sum(row_count) FROM retention_audit) FROM events',
		'90|275', "the README's example keeps 90 days"
	],
	'docs/recipes.md' => [
		q{INSERT INTO blobs VALUES (1, now(), NULL), (2, now(), '2020-01-01'), (3, now(), '2020-01-01'), (4, now(), NULL);
		INSERT INTO uses VALUES (3), (4);
		SELECT DISTINCT status FROM retention_apply();
		SELECT id, orphaned_at IS NOT NULL FROM blobs ORDER BY 1},
		"done\n1|t\n3|f\n4|f",
		"every recipe's policy can be applied; an orphan is marked, and goes later unless it is used again"
	]);

sub check_examples
{
	my ($page) = @_;
	my $database = lc basename($page, '.md');
	my $shown = slurp_file($page);
	my ($first_line) = $shown =~ /^```sql\n(.*)/mx or return;

	$node->safe_psql('postgres', "CREATE DATABASE $database");
	$node->safe_psql($database, 'CREATE EXTENSION retention')
	  if $first_line !~ /^CREATE[ ]EXTENSION[ ]retention/x;
	my ($real, @faults) = run_examples($node, $database, $shown);
	ok(!@faults, "the examples of $page run") or diag join "\n", @faults;
	if ($ENV{RETENTION_ACCEPTED} && $real ne $shown)
	{
		append_to_file("$ENV{RETENTION_ACCEPTED}/$page", $real);
		$shown = $real;
	}
	is_deeply([ split /^```/mx, $real ], [ split /^```/mx, $shown ], "$page shows their real output");

	my ($query, $result, $name) = @{ $afterwards{$page} // return };
	is($node->safe_psql($database, $query), $result, $name);
	return;
}

check_examples($_) for @pages;

sub anchors
{
	my ($file) = @_;

	return map { lc(s/[^\w\ -]//grx) =~ tr/ /-/r } slurp_file($file) =~ /^\#+\ (.*)$/gmx;
}

my @broken;
for my $page (@pages)
{
	for my $link (slurp_file($page) =~ /\]\(([^):\s]+)\)/gx)
	{
		my ($path, $anchor) = split /\#/x, $link;
		my $file = $path eq q{} ? $page : dirname($page) . "/$path";

		push @broken, "$page: $link"
		  if !-e $file || defined $anchor && !grep { $_ eq $anchor } anchors($file);
	}
}
is("@broken", q{}, 'every link leads to a page and a heading');
if (@chosen)
{
	done_testing();
	exit;
}

# The names in the query's result that the page does not mention.
sub missing_from
{
	my ($page, $query) = @_;
	my $text = slurp_file("docs/$page");
	my @names = split /\n/x, $node->safe_psql('postgres', "LOAD 'retention'; $query");

	return @names ? join q{ }, grep { $text !~ /\b\Q$_\E\b/x } @names : 'no names';
}

my $functions = q{pg_proc WHERE pronamespace = 'public'::regnamespace};
my $views = q{pg_class c WHERE relnamespace = 'public'::regnamespace};
is(missing_from('reference.md', "SELECT proname FROM $functions UNION SELECT relname FROM $views"),
	q{}, 'the reference has every function and view');
my $options = "SELECT unnest(proargnames[2:28]) FROM $functions AND proname ~ 'add_policy'";
is(missing_from('policies.md', $options), q{}, 'every option is described');

# A function's signature in the reference, with the options in the place of their placeholder.
sub signature
{
	my ($function) = @_;
	my ($arguments) = slurp_file('docs/reference.md') =~ /^(?:CALL\ )?$function[(](.*?)[)](?:\s+RETURNS|$)/msx;

	return join q{,}, map { /<options>/x ? split /\n/x, $node->safe_psql('postgres', $options) : /(?:INOUT\ )?(\w+)/x }
	  split /,/x, $arguments // 'none';
}

my %arguments = map { split /[|]/x, $_, 2 } split /\n/x,
  $node->safe_psql('postgres', "SELECT proname, array_to_string(proargnames[:pronargs], ',') FROM $functions");
is_deeply({ map { $_ => signature($_) } keys %arguments }, \%arguments, 'the reference has every argument, in order');
is(missing_from('operations.md', q{SELECT name FROM pg_settings WHERE name LIKE 'retention.%'}),
	q{}, 'every setting is described');
is( $node->safe_psql(
		'postgres',
		"SELECT proname FROM $functions AND obj_description(oid, 'pg_proc') IS NULL UNION "
		  . "SELECT relname FROM $views AND obj_description(c.oid, 'pg_class') IS NULL"),
	q{},
	'every function and view has a comment');

done_testing();
