# shellcheck shell=bash
# Erasing one person from three large tables

# A person has ten posts, and each post has one like.  Most people have none.
load "CREATE TABLE people AS SELECT n AS id FROM generate_series(1, $ROWS) n" \
	"CREATE TABLE posts AS SELECT id, id % ($ROWS / 10) + 1 AS person FROM people" \
	'CREATE TABLE likes AS SELECT id AS post FROM posts' \
	'ALTER TABLE people ADD PRIMARY KEY (id)' \
	'ALTER TABLE posts ADD PRIMARY KEY (id), ADD FOREIGN KEY (person) REFERENCES people' \
	'CREATE INDEX ON posts (person)' 'CREATE INDEX ON likes (post)' \
	"SELECT retention_add_policy('people')" "SELECT retention_add_related('people', 'posts')" \
	"SELECT retention_add_related('people', 'likes', via => 'posts', join_on => 'post = id')"

{ read -r erased && read -r rows_read milliseconds; } < <(sql -d original -F ' ' -1 \
	-c "SELECT sum(row_count) FROM retention_erase('people', '{\"id\": 7}', 'benchmark') WHERE action = 'erase'" \
	-c "SELECT sum(seq_tup_read + idx_tup_fetch), extract(epoch FROM clock_timestamp() - now()) * 1000
		FROM pg_stat_xact_user_tables WHERE schemaname = 'public'")
((erased == 21)) || die "$CASE: $erased rows were erased, not 21"

figure "Erasing 21 rows from three tables of $(with_commas "$ROWS"), in a new session" "$milliseconds" ms
figure 'Rows of those tables that it read, for each one erased' "$rows_read / $erased" rows 10
