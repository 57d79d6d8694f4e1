-- ARGV: the most due sessions to give. Each is put off for a while: the commit of its wake sets its real time.
local AGAIN_MS = 3000
local now = nowMs()
local due = redis.call('ZRANGE', timersKey, '-inf', now, 'BYSCORE', 'LIMIT', 0, ARGV[1])
for _, address in ipairs(due) do redis.call('ZADD', timersKey, now + AGAIN_MS, address) end
return { redis.call('SMEMBERS', holdersKey), redis.call('SRANDMEMBER', unplacedKey, 512), due }
