#!/usr/bin/perl
# Writes the benchmark's results into docs/performance.md, and draws docs/performance.svg.
#
# Usage: bench-report.pl DOCS_DIRECTORY SETUP RESULT_FILE...

use strict;
use warnings;

use autodie;
use List::Util qw(min);

my ($docs, $setup, @files) = @ARGV;
my (@races, @figures);

# The chart's measures, in pixels.  Longer bars are cut off at $LONGEST times plain SQL.
my ($WIDTH, $LEFT, $TOP, $BAR, $GAP, $UNIT, $LONGEST) = (760, 100, 44, 15, 9, 110, 4);

sub read_file
{
	my ($path) = @_;

	open my $file, '<', $path;
	my $text = do { local $/ = undef; <$file> };
	close $file;
	return $text;
}

sub write_file
{
	my ($path, $text) = @_;

	open my $file, '>', $path;
	print {$file} $text;
	close $file;
	return;
}

sub read_result
{
	my ($kind, @fields) = @_;
	my %result;

	if ($kind eq 'ratio')
	{
		@result{qw(case title baseline plain ours ratio least greatest target)} = @fields;
		push @races, { %result, further => [] };
	}
	elsif ($kind eq 'further')
	{
		push @{ $races[-1]{further} }, { name => $fields[1], ratio => $fields[2] };
	}
	else
	{
		@result{qw(case title value unit target)} = @fields;
		push @figures, \%result;
	}
	return;
}

sub row
{
	my @cells = @_;

	return '| ' . join(' | ', @cells) . " |\n";
}

sub target
{
	my ($value, $target) = @_;

	return q{} if !$target;
	return sprintf('%.2f', $value) <= $target ? $target : "$target, **missed**";
}

sub race_row
{
	my ($race) = @_;

	return row(
		"`$race->{case}`", $race->{title},
		sprintf('%s, %.0f ms', @{$race}{qw(baseline plain)}),
		sprintf('**%.2f** (%.2f to %.2f)', @{$race}{qw(ratio least greatest)}),
		target(@{$race}{qw(ratio target)}),
		join '; ', map { sprintf '%s: %.2f', @{$_}{qw(name ratio)} } @{ $race->{further} });
}

sub tables
{
	return join q{}, "$setup\n\n",
	  row('Case', 'What happens', 'Plain SQL', 'The pass, against that', 'Target', 'Other ways'), row(('---') x 6),
	  (map { race_row($_) } @races), "\n",
	  row('Case', 'Measure', 'Result', 'Target'), row(('---') x 4),
	  map { row("`$_->{case}`", $_->{title}, "$_->{value} $_->{unit}", target(@{$_}{qw(value target)})) } @figures;
}

sub bar
{
	my ($y, $ratio, $name, $colour) = @_;
	my $length = min($ratio, $LONGEST) * $UNIT;

	return sprintf qq{<rect x="%d" y="%d" width="%.1f" height="%d" fill="%s"/>\n}
	  . qq{<text x="%.0f" y="%d">%.2f %s%s</text>\n},
	  $LEFT, $y, $length, $BAR - 2, $colour, $LEFT + ($length > $UNIT ? $length : $UNIT) + 6, $y + $BAR - 4,
	  $ratio, $name, $ratio > $LONGEST ? ' (cut off)' : q{};
}

sub chart
{
	my ($y, $body) = ($TOP, q{});

	for my $race (@races)
	{
		$body .= sprintf qq{<text x="%d" y="%d" text-anchor="end">%s</text>\n}, $LEFT - 8, $y + $BAR - 4, $race->{case};
		$body .= bar($y, $race->{ratio}, 'retention', '#1f6fb2');
		$body .= bar($y += $BAR, @{$_}{qw(ratio name)}, '#b8bec6') for @{ $race->{further} };
		$y += $BAR + $GAP;
	}
	my ($line, $height, $above) = ($LEFT + $UNIT, $y + $GAP, $TOP - $GAP);

	return <<"EOT";
<svg xmlns="http://www.w3.org/2000/svg" width="$WIDTH" height="$height" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="white"/>
<text x="$LEFT" y="22" font-weight="bold">Time against one plain SQL statement (dashed); shorter is better</text>
$body<line x1="$line" y1="$above" x2="$line" y2="$y" stroke="black" stroke-dasharray="3 3"/>
</svg>
EOT
}

read_result(split /\t/, $_, -1) for map { split /\n/, read_file($_) } @files;

my $page = read_file("$docs/performance.md");
my $tables = tables();

$page =~ s/(<!-- figures -->\n).*(<!-- end of figures -->)/$1$tables$2/s
  or die "performance.md lacks the markers around its figures\n";
write_file("$docs/performance.md", $page);
write_file("$docs/performance.svg", chart());
