-- Claims and gives some erasures that are due. A claim that is not finished runs out.
local CLAIM_MS = 5000
local now = nowMs()
local claimed = {}
for _, item in ipairs(redis.call('ZRANGE', erasuresKey, '-inf', now, 'BYSCORE', 'LIMIT', 0, 8)) do
  local address, erased = string.match(item, '^(%S+) (%d+)')
  local origin, hasBegun = originOf(address)
  redis.call('ZADD', erasuresKey, now + CLAIM_MS, item)
  if origin > tonumber(erased) then
    claimed[#claimed + 1] = item
  elseif hasBegun then
    redis.call('ZREM', erasuresKey, item)
  elseif redis.call('HEXISTS', metaKey(address), 'holder') == 0 then
    -- It never came to exist. If it does after all, it begins at a position whose objects are not being erased.
    thaw(address)
    redis.call('HSET', metaKey(address), 'origin', origin + 1, 'head', origin + 1)
    queueMove(address, now)
    claimed[#claimed + 1] = item
  end
end
return claimed
