-- KEYS[1] is the prefix of one tenant's agents. ARGV: version, milliseconds, 'XX' to hold only what is held already.
-- The bundle's grace starts no sooner than that long from now. Gives 0 while it is being removed.
if redis.call('EXISTS', prefix .. 'removing:' .. ARGV[1]) == 1 then return 0 end
redis.call('ZADD', prefix .. 'unused', ARGV[3] or 'CH', nowMs() + ARGV[2], ARGV[1])
return 1
