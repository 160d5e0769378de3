# pg_upgrade carries policies, holds and the audit, and they work on as before.  It upgrades from the
# version that "scripts/test --upgrade-from" names, or else to the same version.

use strict;
use warnings;

use FilledDatabase;
use RetentionTest;
use Test::More;

my $old = start_node('old', install => old_install());
fill($old, 'postgres');
my $state = stored_state($old, 'postgres');
my $checksums = $old->safe_psql('postgres', 'SHOW data_checksums');
$old->stop;

# Preloaded, so that a worker could start while pg_upgrade runs the server.
my ($major) = (PostgreSQL::Test::Utils::run_command([qw(pg_config --version)]))[0] =~ /(\d+)/;
my $new = new_node('new',
	preload => 1,
	initdb => [ $major >= 18 && $checksums eq 'off' ? '--no-data-checksums' : () ]);

chdir $new->basedir or die "cannot enter the server's directory: $!\n";
PostgreSQL::Test::Utils::command_ok(
	[
		'pg_upgrade', '--no-sync',
		'--username' => 'postgres',
		'--old-datadir' => $old->data_dir,
		'--new-datadir' => $new->data_dir,
		'--old-bindir' => defined old_install() ? old_install() . '/bin' : $new->config_data('--bindir'),
		'--socketdir' => $new->host,
		'--old-port' => $old->port,
		'--new-port' => $new->port
	],
	'pg_upgrade from ' . $old->pg_version . ' to ' . $new->pg_version);
$new->start;

is(stored_state($new, 'postgres'), $state, 'everything is carried');
is(user_rows($new, 'postgres'), $FILLED_ROWS, 'nothing was purged on the way');
is( apply_all($new, 'postgres') . '; ' . user_rows($new, 'postgres'),
	"blank done, logs done, orders done, resting paused, results done; $PURGED_ROWS",
	'the rules, overrides and holds work as before, with no resuming');

$new->safe_psql('postgres', 'DROP TABLE "Shop".visits');
is($new->safe_psql('postgres', 'SELECT count(*) FROM retention_policies'),
	4, 'a policy still goes with its table');

$new->safe_psql('postgres', q{CREATE DATABASE restored});
$new->command_ok([qw(pg_dump -Fc -f upgraded.dump postgres)], 'the upgraded database can be dumped');
$new->command_ok([qw(pg_restore --exit-on-error -d restored upgraded.dump)], 'and restored');
is( stored_state($new, 'restored', 'paused', 'definition'),
	stored_state($new, 'postgres', 'paused', 'definition'),
	'with all that it has');

chdir '/' or die "cannot leave the server's directory: $!\n";
done_testing();
