-- KEYS[1] is the prefix of one tenant's agents. ARGV: name, version, the version as JSON.
-- Gives the time of the deploy, which rises with each one whatever the clock does.
local times = prefix .. 'deployed'
local at = math.max(nowMs(), (tonumber(redis.call('HGET', times, ARGV[1])) or 0) + 1)
local record = at .. ' ' .. ARGV[3]
redis.call('HSET', prefix .. 'versions', ARGV[2], record)
redis.call('ZADD', prefix .. 'names', 0, ARGV[1])
redis.call('HSET', times, ARGV[1], at)
redis.call('HSET', prefix .. 'current', ARGV[1], record)
return at
