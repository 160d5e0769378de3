# Runs one pgTAP or Perl test and reports on it.  Writes "passed failed skipped" to descriptor 3.
# Usage: run-tap.pl FILE NAME SECONDS

use strict;
use warnings;

use TAP::Parser;

my ($file, $name, $seconds) = @ARGV;

my %source =
  $file =~ /[.]sql$/
  ? (source => $file, sources => { pgTAP => { suffix => '.sql' } })
  : (exec => [ 'timeout', '--foreground', '--verbose', '--kill-after=10', $seconds, $^X, $file ]);
my $parser = TAP::Parser->new({ %source, merge => 1 });

my (@remarks, @skips, $bailed_out);
while (my $line = $parser->next)
{
	$bailed_out ||= $line->is_bailout;
	push @skips, $line->explanation if $line->is_test && $line->has_skip;
	next if $line->is_plan || ($line->is_test && $line->is_ok) || $line->raw eq q{};
	push @remarks, $line->raw;
}
push @skips, $parser->skip_all if $parser->skip_all;

my $passed = $parser->passed - $parser->skipped;
my $failed = $parser->failed;
my @faults = $parser->parse_errors;
push @faults, 'it ended with status ' . ($parser->exit || $parser->wait) if $parser->wait && !$failed;
push @faults, 'it bailed out' if $bailed_out;
$failed++ if @faults;

my %seen;
my $summary = join ', ', "$passed passed", ($failed ? "$failed failed" : ()),
  (map { "skipped: $_" } grep { !$seen{$_}++ } @skips), (time - $^T) . ' s';
printf "%-4s  %s  (%s)\n", $failed ? 'FAIL' : $passed ? 'ok' : 'skip', $name, $summary;
print map { "      $_\n" } @remarks, @faults if $failed || $ENV{VERBOSE};

open my $tally, '>&=', 3 or die "cannot open descriptor 3: $!\n";
printf {$tally} "%d %d %d\n", $passed, $failed, scalar @skips;
close $tally or die "cannot write the tally: $!\n";
exit($failed ? 1 : 0);
