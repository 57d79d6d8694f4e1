-- ARGV: address, session id. Erases a session unless it has unfinished tasks that could still end, and gives what it was; or 'posting', to be tried again.
-- Its task keys stay: they are hashes, and they keep a repeat of an old task from bringing the session back.
local address = ARGV[1]
local info = readInfo(address)
if not info or (tonumber(info[5]) > 0 and not info[8]) then return info end

-- Another session may be waiting for a message that only this one's journal has.
if redis.call('HEXISTS', metaKey(address), 'posts') == 1 then
  local cursor = '0'
  repeat
    local page = redis.call('ZSCAN', outboxKey, cursor, 'MATCH', address .. ' *', 'COUNT', 1000)
    if #page[2] > 0 then return 'posting' end
    cursor = page[1]
  until cursor == '0'
end

local origin = originOf(address)
redis.call('ZADD', erasuresKey, nowMs(), string.format('%s %d first', address, origin))
-- For packs that are on their way.
queueLateErasure(address, origin)

for _, id in ipairs(redis.call('SMEMBERS', blobsKey(address))) do redis.call('UNLINK', blobKey(address, id)) end
redis.call('UNLINK', blobsKey(address), journalKey(address), segmentsKey(address), snapshotKey(address))
redis.call('ZREM', timersKey, address)
redis.call('ZREM', sessionsKey(address), ARGV[2])
if info[6] then releaseLock(address, info[6], false) end
redis.call('ZREM', mergesKey, address)
redis.call('HDEL', metaKey(address), 'created', 'updated', 'snapshotAt', 'loose', 'posts', 'fault')
redis.call('SREM', unplacedKey, address)
redis.call('HSET', metaKey(address), 'epoch', info[3] + 1, 'origin', info[4], 'unfinished', 0, 'busy', 0)
return info
