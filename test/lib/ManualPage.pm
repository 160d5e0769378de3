# Runs the examples of one page of the manual, and gives back the page with their real output.
#
# All the ```sql blocks of a page run in order, in one psql session and a database of their own.
#   - A ```text block after a ```sql block is what psql prints for that block.
#   - A block must contain "-- warns" for each warning that it raises, and "-- fails" for each error.
#   - A block is not run if the line before it is an HTML comment, which gives the reason.
#   - SQL between a line "<!-- setup" and a line "-->" is run, and the reader does not see it.

package ManualPage;

use strict;
use warnings;

use Exporter qw(import);
use IPC::Run ();

our @EXPORT_OK = qw(run_examples);

my $SEPARATOR = '-- end of example --';
my $SETUP = qr/^<!--[ ]setup\n(?<sql>.*?)^-->\n/msx;
my $SQL = qr/(?<!-->\n)^```sql\n(?<sql>.*?)^```\n/msx;
my $OUTPUT = qr/\n?```text\n(?<output>.*?)^```\n/msx;
my $EXAMPLE = qr/$SETUP|$SQL(?:$OUTPUT)?/x;

# The examples of a page.  For one that shows its output, "start" and "length" locate that output.
sub find_examples
{
	my ($text) = @_;
	my @examples;

	while ($text =~ /$EXAMPLE/gx)
	{
		my %example = (sql => $+{sql});

		if (defined $+{output})
		{
			$example{length} = length $+{output};
			$example{start} = pos($text) - length("```\n") - $example{length};
		}
		push @examples, \%example;
	}
	return @examples;
}

# What psql prints for each example, with its messages in place and without trailing blanks.
sub print_examples
{
	my ($node, $database, @examples) = @_;
	my $script = join q{}, map { "$_->{sql}\\echo '$SEPARATOR'\n" } @examples;
	my $printed;

	IPC::Run::run(
		[
			qw(psql -X -q -v SHOW_CONTEXT=never),
			-v => 'host=' . $node->host,
			-v => 'port=' . $node->port,
			-d => $node->connstr($database)
		],
		'<', \$script, '>&', \$printed);

	# A call that takes more than 3 seconds, as on a loaded machine, reports its progress.
	$printed =~ s/^NOTICE:.*[ ]so[ ]far;.*\n//gmx;
	return map { s/[ ]+$//gmrx =~ s/\n+\z/\n/rx } split /^\Q$SEPARATOR\E\n/mx, $printed, -1;
}

sub count
{
	my ($text, $pattern) = @_;

	return scalar(() = $text =~ /$pattern/gx);
}

sub ran_as_announced
{
	my ($sql, $printed) = @_;

	return count($printed, qr/^WARNING:/mx) == count($sql, qr/--[ ]warns/x)
	  && count($printed, qr/^(?:ERROR:|invalid[ ]command)/mx) == count($sql, qr/--[ ]fails/x);
}

# Returns the page's text with the real output in its ```text blocks, then a description of each
# example that failed or warned without saying so.
sub run_examples
{
	my ($node, $database, $text) = @_;
	my @examples = find_examples($text) or return $text;
	my @printed = print_examples($node, $database, @examples);
	my @faults;

	return ($text, "psql did not reach the end of the page:\n@printed") if $#printed != @examples;
	for my $i (reverse keys @examples)
	{
		my $example = $examples[$i];

		unshift @faults, "$example->{sql}printed:\n$printed[$i]"
		  if !ran_as_announced($example->{sql}, $printed[$i]);
		substr $text, $example->{start}, $example->{length}, $printed[$i] if $example->{start};
	}
	return ($text, @faults);
}

1;
