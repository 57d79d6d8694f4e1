-- ARGV: address, node, reason. Marks a session as faulty, so that nothing wakes it; with no reason, as sound again.
local address, node, reason = ARGV[1], ARGV[2], ARGV[3]
local key = metaKey(address)
local meta = redis.call('HMGET', key, 'holder', 'fault', 'busy')
if reason == '' then
  if not meta[2] then return end
  redis.call('HDEL', key, 'fault')
  if meta[3] == '1' then redis.call('SADD', unplacedKey, address) end
  -- Waking shows it what has fallen due meanwhile.
  redis.call('ZADD', timersKey, 1, address)
elseif not meta[1] or meta[1] == node then
  thaw(address)
  if meta[1] then voidLock(address, node) end
  redis.call('HSET', key, 'fault', reason)
  redis.call('SREM', unplacedKey, address)
  redis.call('ZREM', timersKey, address)
end
