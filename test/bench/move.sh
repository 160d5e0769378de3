# shellcheck shell=bash
# Half of the rows move to another table

load_events
load 'CREATE TABLE history (LIKE t)'
policy "$BY_AGE, move_to => 'history'"
compare 1.3 'one DELETE that feeds an INSERT' "WITH gone AS ($DELETE RETURNING *) INSERT INTO history SELECT * FROM gone"
