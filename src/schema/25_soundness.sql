-- Fingerprints hold OIDs, so a dump cannot carry them.  It carries their verdict instead: these
-- tables list every policy and hold, but only those are dumped whose names still mean what they did.

CREATE TABLE _retention.sound_policy (policy text PRIMARY KEY);
CREATE TABLE _retention.sound_hold (hold_id bigint PRIMARY KEY);

CREATE FUNCTION _retention.policy_is_sound(policy text) RETURNS boolean
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'retention_policy_is_sound';
CREATE FUNCTION _retention.hold_is_sound(hold_id bigint) RETURNS boolean
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'retention_hold_is_sound';

