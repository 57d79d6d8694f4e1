-- ARGV: address, mover, the length of a claim. Claims a session that is due for a move, and gives its hash as JSON,
-- with `leaving` only if it can leave; then its snapshot, and the end and SHA-1 of the last segment that can move alone.
local MOST_SEGMENTS = 256
-- An outbox that takes longer than this has a message which cannot be delivered for now.
local STUCK_MS = 30000
local address, mover, now = ARGV[1], ARGV[2], nowMs()
local key, due = metaKey(address), tonumber(redis.call('ZSCORE', movesKey(), address))
if not due or due > now then return false end
local meta, isStub = metaOf(address)
if isStub or not next(meta) then
  redis.call('ZREM', movesKey(), address)
  return false
end
if (tonumber(meta.moverUntil) or 0) > now then
  redis.call('ZADD', movesKey(), meta.moverUntil, address)
  return false
end
redis.call('HSET', key, 'mover', mover, 'moverUntil', now + ARGV[3])
redis.call('ZADD', movesKey(), now + ARGV[3], address)

if not isLeaving(address, meta) then
  meta.leaving = nil
elseif hasOutboxItems(address) then
  meta.leaving, meta.stuck = nil, tonumber(meta.updated) < now - STUCK_MS and '1' or nil
end
if not meta.created or meta.archived or (tonumber(meta.grown) or 0) < MOVE_FROM_BYTES then meta.grown = nil end
if not meta.leaving and not meta.grown then return { cjson.encode(meta), {} } end

-- Before anything is uploaded, so that the objects of a mover that dies are found.
redis.call('ZADD', tidyingsKey(), 'NX', now, address .. ' ' .. (meta.origin or 0))
local snapshot = redis.call('HMGET', snapshotKey(address), 'data', 'id', 'size', 'final')
local covered = redis.call('ZCOUNT', segmentsKey(address), '-inf', meta.snapshotAt or 0)
if meta.leaving or covered == 0 then return { cjson.encode(meta), snapshot } end
local rank = math.min(covered, MOST_SEGMENTS) - 1
local last = redis.call('ZRANGE', segmentsKey(address), rank, rank, 'WITHSCORES')
return { cjson.encode(meta), snapshot, { tonumber(last[2]), redis.sha1hex(last[1]), covered - rank - 1 } }
