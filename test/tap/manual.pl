# The SQL in the README and the manual runs as printed, their links lead somewhere, and the
# reference is complete.

use strict;
use warnings;

use File::Basename qw(dirname);
use PostgreSQL::Test::Utils qw(slurp_file);
use RetentionTest;
use Test::More;

my $root = q{.};
my $node = start_node('main');

# A block that needs more than the server has a comment before it.
sub run_page
{
	my ($page, $database) = @_;
	my @blocks = slurp_file("$root/$page") =~ /(?<!-->\n)^```sql\n(.*?)^```/gmsx;

	$node->safe_psql('postgres', "CREATE DATABASE $database");
	$node->safe_psql($database, 'CREATE EXTENSION retention') if $page ne 'README.md';
	my ($status, undef, $errors) = $node->psql($database, join "\n", @blocks);
	my $announced = () = "@blocks" =~ /--[ ]warns/gx;
	my $warnings = () = $errors =~ /WARNING/gx;
	ok(@blocks && $status == 0 && $warnings == $announced, "the SQL of $page runs") or diag $errors;
	return;
}

run_page('README.md', 'readme');
is( $node->safe_psql(
		'readme', 'SELECT count(*), (SELECT sum(row_count) FROM retention_audit) FROM events'),
	'90|275',
	"the README's example keeps 90 days");
run_page("docs/$_.md", $_) for qw(applying archive artifacts first_policy holds leaves obligations policies recipes related runs time ttl undo wrong_rows);
is($node->safe_psql('recipes', q{SELECT DISTINCT status FROM retention_apply()}),
	'done', "every recipe's policy can be applied");

is( $node->safe_psql(
		'first_policy', q{
		INSERT INTO blobs VALUES (1, now(), NULL), (2, now(), '2020-01-01'), (3, now(), '2020-01-01'), (4, now(), NULL);
		INSERT INTO uses VALUES (3), (4);
		SELECT DISTINCT status FROM retention_apply();
		SELECT id, orphaned_at IS NOT NULL FROM blobs ORDER BY 1}),
	"done\n1|t\n3|f\n4|f",
	'an orphan is marked, and goes later unless it is used again');

sub anchors
{
	my ($file) = @_;

	return map { lc(s/[^\w\ -]//grx) =~ tr/ /-/r } slurp_file($file) =~ /^\#+\ (.*)$/gmx;
}

my @broken;
for my $page ("$root/README.md", glob "$root/docs/*.md")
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

# The names in the query's result that the page does not mention.
sub missing_from
{
	my ($page, $query) = @_;
	my $text = slurp_file("$root/docs/$page");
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
	my ($arguments) = slurp_file("$root/docs/reference.md") =~ /^(?:CALL\ )?$function[(](.*?)[)](?:\s+RETURNS|$)/msx;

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
