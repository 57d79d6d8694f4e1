-- ARGV: address, session id, the restorer that has brought its task keys back or '', the head it must have or ''.
-- Erases a session unless it has unfinished tasks that could still end, and gives what it was;
-- or 'posting', to be tried again; or 'archived'.
-- Its task keys stay for a day: they are hashes, and they keep a repeat of an old task from bringing the session back.
local address, now = ARGV[1], nowMs()
local key, meta = metaKey(address), metaOf(address)
local info = infoIn(meta)
if ARGV[4] ~= '' and meta.head ~= ARGV[4] then return false end
if not info or (tonumber(meta.unfinished) > 0 and not meta.fault) then return info end

-- Another session may be waiting for a message that only this one's journal has.
if meta.posts and hasOutboxItems(address) then return 'posting' end
if meta.archived and meta.updated + KEYS_KEPT_MS > now and meta.restorer ~= ARGV[3] then return 'archived' end

thaw(address)
local origin = tonumber(meta.origin) or 0
redis.call('ZADD', erasuresKey, now, string.format('%s %d first', address, origin))
-- For packs that are on their way.
queueLateErasure(address, origin)

if meta.holder then releaseLock(address, meta.holder, false) end
dropContents(address)
redis.call('ZREM', timersKey, address)
redis.call('ZREM', sessionsKey(address), ARGV[2])
redis.call('SREM', unplacedKey, address)
redis.call('HDEL', key, 'created', 'updated', 'snapshotAt', 'loose', 'posts', 'fault', 'root', 'rootSize', 'moved', 'forgotten',
  'forgetAt', 'spilled', 'grown', 'leaving', 'mover', 'moverUntil', 'archived', 'restorer', 'restorerUntil')
redis.call('HSET', key, 'epoch', meta.epoch + 1, 'origin', meta.head, 'unfinished', 0, 'busy', 0, 'erasedAt', now)
queueMove(address, now)
return info
