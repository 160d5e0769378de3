# Children that are inserted during a pass are never orphaned, and those that go are all audited.

use strict;
use warnings;

use RaceTest;
use RetentionTest;
use Test::More;

my $DUE = 3000;

my $node = start_races();

# Adds children to parents that the pass is about to reach, until it has taken all.
sql(q{CREATE PROCEDURE public.add_children(writer integer) LANGUAGE plpgsql AS $$
	  DECLARE
		  oldest integer;
	  BEGIN
		  LOOP
			  SELECT min(id) INTO oldest FROM parents WHERE at < now() - interval '30 days';
			  EXIT WHEN oldest IS NULL OR EXISTS (TABLE stop);
			  BEGIN
				  INSERT INTO children VALUES (oldest + floor(random() * 300));
				  INSERT INTO added VALUES (writer);
			  EXCEPTION WHEN foreign_key_violation THEN
			  END;
			  COMMIT;
		  END LOOP;
	  END $$});

# "added" has a row for each child that was ever committed.
sub load_family
{
	my ($key, $options) = @_;
	my $action = $key eq 'related' ? 'NO ACTION' : 'CASCADE';

	empty_shape('family');
	sql(qq{CREATE TABLE parents (id integer PRIMARY KEY, at timestamptz);
		   CREATE TABLE children (parent integer REFERENCES parents ON DELETE $action);
		   CREATE INDEX ON children (parent);
		   INSERT INTO parents
		   SELECT id, now() - CASE WHEN id <= $DUE THEN 5000 - id ELSE 1 END * interval '1 day' FROM generate_series(1, $DUE + 500) id;
		   INSERT INTO children SELECT id FROM parents;
		   CREATE TABLE added AS SELECT 0 AS writer FROM children;
		   CREATE TABLE stop ();
		   SELECT retention_add_policy('parents', name => 'family', time_column => 'at', expire_after => '30 days',
									   batch_rows => 200 $options)});
	sql(q{SELECT retention_add_related('family', 'children')}) if $key =~ /related/;
	return;
}

sub launch_with
{
	my ($mode) = @_;

	return launch_pass("SET retention.fast_paths = $mode", "CALL retention_apply_batched('family')");
}

# Takes what a pass had to leave to a writer, and checks the result.
sub is_sound
{
	my ($key, $mode, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $reason = $key =~ /related/ ? 'expire_after' : 'cascade';

	finish(launch_with($mode));
	return is(
		sql(q{SELECT audited('parents'),
					 (SELECT count(*) FROM children WHERE NOT EXISTS (SELECT FROM parents WHERE id = parent)),
					 (SELECT count(*) FROM added) - (SELECT count(*) FROM children) - audited('children'),
					 (SELECT string_agg(DISTINCT reason, ' ') FROM retention_audit
					  WHERE relation = 'family.children' AND pass_id > (SELECT pass_id FROM start))}),
		"$DUE|0|0|$reason",
		"$name: all due parents went, no child is an orphan, and the audit has each that went");
}

sub try_writers
{
	my ($key, $rule, $mode) = @_;
	my $name = "$key, $rule, fast paths $mode";
	my $options = $rule eq 'ranked' ? ', keep_last => 1' : '';

	# This child commits while the pass waits for its parent, so the statement's snapshot lacks it.
	load_family($key, $options);
	my $writer = open_session('writer');
	sql('BEGIN; INSERT INTO children VALUES (1500); INSERT INTO added VALUES (1)', $writer);
	my $pass = launch_with($mode);
	ok(await_blocked($pass), "$name: the pass waits for the writer");
	sql('COMMIT', $writer);
	close_session($writer);
	is(finish($pass), '', "$name: and then ends without an error");
	my $path = $mode eq 'on' && $rule eq 'by age' ? 'sweep' : 'batch';
	my $keys = $mode eq 'on' ? 'as sets' : 'by the server';
	like(last_pass('method'), qr/^(?=(.*; )?$path).*keys $keys/, "$name: it took the path meant");
	is_sound($key, $mode, "$name, one writer");

	load_family($key, $options);
	close_gate(1);
	$pass = launch_with($mode);
	await_gate($pass);
	my @writers = map { launch("writer$_", "CALL add_children($_)") } 1, 2;
	for my $number (1, 2)
	{
		wait_until($node,
			"SELECT waits('writer$number', '%') OR EXISTS (SELECT FROM family.added WHERE writer = $number)");
	}
	open_gate();
	my $printed = finish($pass);
	sql('INSERT INTO stop DEFAULT VALUES');
	is(join('', $printed, map { finish($_) } @writers), '', "$name: neither the pass nor busy writers see an error");
	is_sound($key, $mode, "$name, busy writers");
	return;
}

for my $key ('related', 'related by cascade', 'undeclared cascade')
{
	try_writers($key, 'by age', 'on');
	try_writers($key, 'ranked', 'on');
	try_writers($key, 'by age', 'off');
}

done_testing();
