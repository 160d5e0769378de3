# What the Perl tests share.  A node is a PostgreSQL::Test::Cluster whose superuser is "postgres".
#
#   use RetentionTest;
#   my $node = start_node('main', preload => 1, conf => "retention.naptime = '100ms'");
#   $node->safe_psql('postgres', ...);
#   wait_until($node, 'SELECT count(*) = 0 FROM events');

package RetentionTest;

use strict;
use warnings;

use Carp qw(croak);
use Cwd qw(getcwd);
use Exporter qw(import);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils ();
use Test::More;

our @EXPORT =    ## no critic (ProhibitAutomaticExportation)
  qw(new_node start_node start_standby upgrade_node wait_until has_extension require_extensions old_install);

$ENV{PGUSER} = 'postgres';    ## no critic (RequireLocalizedPunctuationVars)

# A node that is set up but not started.  Options:
#   preload => 1     load the library at start, which runs the worker
#   conf => TEXT     more lines for postgresql.conf
#   streaming => 1   allow standbys; 'logical' allows subscribers too
#   initdb => [...]  more arguments for initdb
#   install => PATH  another installation, such as old_install()
sub new_node
{
	my ($name, %options) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name, install_path => $options{install});

	$node->init(
		allows_streaming => $options{streaming} // 0,
		extra => [ qw(-U postgres -E UTF8 --locale=C.UTF-8), @{ $options{initdb} // [] } ]);

	# The defaults of a streaming node are too tight for workers and concurrent sessions.
	$node->append_conf('postgresql.conf',
		"timezone = 'UTC'\nshared_buffers = 32MB\nmax_connections = 50");
	$node->append_conf('postgresql.conf', "shared_preload_libraries = 'retention'")
	  if $options{preload};
	$node->append_conf('postgresql.conf', $options{conf}) if defined $options{conf};
	return $node;
}

# A running node with the extension in its database "postgres".  Options as for new_node.
sub start_node
{
	my ($name, %options) = @_;
	my $node = new_node($name, %options);

	$node->start;
	$node->safe_psql('postgres', 'CREATE EXTENSION retention');
	return $node;
}

# A running standby of a node that has "streaming => 1", with more lines for postgresql.conf if given.
sub start_standby
{
	my ($primary, $name, $conf) = @_;
	my $standby = PostgreSQL::Test::Cluster->new($name);

	$primary->backup($name);
	$standby->init_from_backup($primary, $name, has_streaming => 1);
	$standby->append_conf('postgresql.conf', $conf) if defined $conf;
	$standby->start;
	return $standby;
}

# Stops a running node, takes it through pg_upgrade, and returns the new one, running.  This is one
# test.  Options as for new_node.
sub upgrade_node
{
	my ($old, %options) = @_;
	my $checksums = $old->safe_psql('postgres', 'SHOW data_checksums');
	my ($major) = (PostgreSQL::Test::Utils::run_command([qw(pg_config --version)]))[0] =~ /(\d+)/;
	my $new = new_node('upgraded', %options,
		initdb => [ $major >= 18 && $checksums eq 'off' ? '--no-data-checksums' : () ]);
	my $directory = getcwd();

	$old->stop;
	chdir $new->basedir or croak "cannot enter the server's directory: $!";
	PostgreSQL::Test::Utils::command_ok(
		[
			'pg_upgrade', $major >= 15 ? '--no-sync' : (),
			'--username' => 'postgres',
			'--old-datadir' => $old->data_dir,
			'--new-datadir' => $new->data_dir,
			'--old-bindir' => defined $old->install_path ? $old->install_path . '/bin' : $new->config_data('--bindir'),
			'--socketdir' => $new->host,
			'--old-port' => $old->port,
			'--new-port' => $new->port
		],
		'pg_upgrade from ' . $old->pg_version . ' to ' . $new->pg_version);
	chdir $directory or croak "cannot return to $directory: $!";
	$new->start;
	return $new;
}

# Polls until the query gives true, and dies if it never does.
sub wait_until
{
	my ($node, $query, $database) = @_;

	$node->poll_query_until($database // 'postgres', $query) or croak "never came true: $query";
	return;
}

sub has_extension
{
	my ($extension) = @_;
	my ($share) = PostgreSQL::Test::Utils::run_command([qw(pg_config --sharedir)]);

	return -f "$share/extension/$extension.control";
}

# Skips the whole file unless the server has these extensions.  Call it before the first test.
sub require_extensions
{
	my @extensions = @_;
	my @missing = grep { !has_extension($_) } @extensions;

	plan skip_all => "@missing is not installed" if @missing;
	return;
}

# The installation that "scripts/test --upgrade-from" names.  Otherwise undef: the one under test.
sub old_install
{
	return $ENV{RETENTION_OLD_INSTALL};
}

1;
