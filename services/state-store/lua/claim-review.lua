-- ARGV: for how long. Claims the next review that is due, and gives it with the time. A claim that is not finished runs out.
local key, now = prefix .. 'reviews', nowMs()
local item = redis.call('ZRANGE', key, '-inf', now, 'BYSCORE', 'LIMIT', 0, 1)[1]
if not item then return false end
redis.call('ZADD', key, now + ARGV[1], item)
return { item, now }
