-- KEYS[1] is the prefix of one tenant's agents. ARGV: version, the version as JSON. Gives 0 if its bundle has been collected.
if not redis.call('ZSCORE', prefix .. 'unused', ARGV[1]) then return redis.call('HEXISTS', prefix .. 'versions', ARGV[1]) end
redis.call('HSETNX', prefix .. 'versions', ARGV[1], nowMs() .. ' ' .. ARGV[2])
return 1
