-- ARGV: the age in milliseconds at which an item counts as left behind, then the items that are published.
-- Removes those; with an age, also claims and gives some that are left behind.
if #ARGV > 1 then redis.call('ZREM', outboxKey, unpack(ARGV, 2)) end
if ARGV[1] == '' then return {} end
local now = nowMs()
local items = redis.call('ZRANGE', outboxKey, '-inf', now - ARGV[1], 'BYSCORE', 'LIMIT', 0, 128)
for _, item in ipairs(items) do redis.call('ZADD', outboxKey, now, item) end
return items
