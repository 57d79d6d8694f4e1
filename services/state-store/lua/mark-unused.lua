-- KEYS[1] is the prefix of one tenant's agents. ARGV: the unused versions and those in a history, as JSON lists; the grace in milliseconds.
-- Starts the grace of the first, unless it has begun. Gives each version whose grace is over, with the time at which it began.
local key, now, due = prefix .. 'unused', nowMs(), {}
for _, version in ipairs(cjson.decode(ARGV[1])) do redis.call('ZADD', key, 'NX', now, version) end
for _, version in ipairs(cjson.decode(ARGV[2])) do redis.call('ZREM', key, version) end
local items = redis.call('ZRANGE', key, '-inf', now - ARGV[3], 'BYSCORE', 'WITHSCORES')
for i = 1, #items, 2 do due[#due + 1] = { items[i], items[i + 1] } end
return due
