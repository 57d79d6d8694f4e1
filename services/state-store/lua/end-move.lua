-- ARGV: address, mover, the growth that it has dealt with, the least time until the next move.
-- Ends a claim, and queues the session for when it next has something to move. Leaves a stub if that is all it needs.
local address, now = ARGV[1], nowMs()
local key = metaKey(address)
if not isMover(address, ARGV[2]) then return end
redis.call('HDEL', key, 'mover', 'moverUntil')
if ARGV[3] ~= '0' then redis.call('HINCRBY', key, 'grown', -ARGV[3]) end
local meta = metaOf(address)

local due
if (tonumber(meta.origin) or 0) > (tonumber(meta.swept) or 0) then
  due = now
elseif meta.archived then
  due = tonumber(meta.restorerUntil) or now
elseif not meta.created then
  -- Until then its hash tells a late lock from a new one, and has the latest stamp of its task keys.
  redis.call('HSETNX', key, 'erasedAt', now)
  due = (tonumber(meta.erasedAt) or now) + KEYS_KEPT_MS
elseif isLeaving(address, meta) or (tonumber(meta.grown) or 0) >= MOVE_FROM_BYTES then
  due = now
else
  redis.call('HDEL', key, 'leaving')
  due = tonumber(meta.forgetAt)
end

if meta.archived or not meta.created then
  if meta.holder or meta.fault then
    due = nil
  elseif due <= now and tonumber(meta.swept or 0) == tonumber(meta.origin or 0) then
    return shelve(address, meta)
  end
end
if due then redis.call('ZADD', movesKey(), math.max(due, now + ARGV[4]), address) else redis.call('ZREM', movesKey(), address) end
