-- KEYS[1] is the prefix of one tenant's agents. ARGV: milliseconds. Succeeds once in that time.
local key = prefix .. 'collecting'
-- The setting may have been lowered.
redis.call('PEXPIRE', key, ARGV[1], 'LT')
return redis.call('SET', key, 1, 'NX', 'PX', ARGV[1])
