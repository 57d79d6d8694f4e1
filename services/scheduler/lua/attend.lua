-- Notes that a scheduler is there. ARGV: scheduler, for how many milliseconds (0 leaves).
-- Gives all that are there, in an order that they agree on.
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('ZADD', KEYS[1], now + ARGV[2], ARGV[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
local schedulers = redis.call('ZRANGE', KEYS[1], 0, -1)
table.sort(schedulers)
return schedulers
