-- Comes before every script of the state-store. KEYS[1] is the prefix of one partition's keys.
local prefix, holdersKey, unplacedKey, timersKey, outboxKey, mergesKey, erasuresKey

-- Hash: epoch, node, attempt (the last lock); holder (while it is held); head, origin, snapshotAt (positions);
-- unfinished, busy (its unfinished tasks need a node), posts (it has messaged other sessions), newest, created, updated; loose (the bytes in its stream); fault (why it could not be woken).
-- Deleting a session keeps the epoch and the positions as its tombstone.
local function metaKey(address) return prefix .. 'session:' .. address end
-- Stream: the loose entries. One item for each commit that is in no segment yet, whose id is the position of its last record.
local function journalKey(address) return prefix .. 'journal:' .. address end
-- Sorted set: segments, by the position of their last record. All come before the first loose entry.
local function segmentsKey(address) return prefix .. 'segments:' .. address end
-- Hash: data, or the id and size of a blob; `final` once it needs no shrinking.
local function snapshotKey(address) return prefix .. 'snapshot:' .. address end
-- Hash: task key to the end of the entry that has the task's latest record.
local function tasksKey(address) return prefix .. 'tasks:' .. address end
-- Hash: chunk index to bytes. It expires unless a commit has named it.
local function blobKey(owner, id) return prefix .. 'blob:' .. owner .. ':' .. id end
-- Set: the ids of the blobs that commits have named.
local function blobsKey(address) return prefix .. 'blobs:' .. address end
-- Set: the sessions whose lock a node holds.
local function heldKey(node) return prefix .. 'held:' .. node end
-- Sorted set: an agent's session ids, in byte order.
local function sessionsKey(address) return prefix .. 'sessions:' .. string.match(address, '^(.*)%.') end

-- Sorted set: "<address> <journal item>" for each commit that is not yet on the streams, by time.
local function outboxKeyOf(itsPrefix) return itsPrefix .. 'outbox' end

local function enterPartition(itsPrefix)
  prefix = itsPrefix
  holdersKey = prefix .. 'holders'
  unplacedKey = prefix .. 'unplaced'
  -- Sorted set: sessions by the time at which a wait or a schedule next falls due.
  timersKey = prefix .. 'timers'
  outboxKey = outboxKeyOf(prefix)
  -- Sorted set: sessions with loose entries to merge, by the time from which a state-store may claim them.
  mergesKey = prefix .. 'merges'
  -- Sorted set: "<address> <origin> <first or late>" for each prefix to remove from object storage, by when it is due.
  erasuresKey = prefix .. 'erasures'
end
enterPartition(KEYS[1])

local READ_BYTES = 256 * 1024
-- Long enough for the outbox to clear, and to spare a session that is woken again and again.
local MERGE_DELAY_MS = 2000
local SNAPSHOT_GRACE_SECONDS = 60
-- Longer than a transfer may take.
local LATE_ERASURE_MS = 2 * 3600 * 1000

local function nowMs()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- The tokens that a tenant's sessions in this partition have used in one day of UTC.
local function tokensKey(tenant, now) return prefix .. 'tokens:' .. tenant .. ':' .. math.floor(now / 86400000) end

local function queueMerge(address) redis.call('ZADD', mergesKey, 'NX', nowMs() + MERGE_DELAY_MS, address) end

-- What is left to compress: 'entries', 'snapshot' or false. A session that is held waits until it can fill a segment.
local function nextToMerge(address)
  local meta = redis.call('HMGET', metaKey(address), 'holder', 'loose')
  local hasLoose = redis.call('EXISTS', journalKey(address)) == 1
  if hasLoose and (not meta[1] or (tonumber(meta[2]) or 0) >= READ_BYTES) then return 'entries' end
  local key = snapshotKey(address)
  return not meta[1] and redis.call('EXISTS', key) == 1 and redis.call('HEXISTS', key, 'final') == 0 and 'snapshot'
end

-- Ends a claim. A session with more to merge goes behind those that are due.
local function requeueMerge(address)
  if nextToMerge(address) then redis.call('ZADD', mergesKey, nowMs(), address) else redis.call('ZREM', mergesKey, address) end
end

local function releaseLock(address, node, busy)
  queueMerge(address)
  if busy then redis.call('SADD', unplacedKey, address) end
  redis.call('SREM', heldKey(node), address)
  if redis.call('EXISTS', heldKey(node)) == 0 then redis.call('SREM', holdersKey, node) end
  redis.call('HDEL', metaKey(address), 'holder')
end

local function keepBlob(address, id)
  redis.call('PERSIST', blobKey(address, id))
  redis.call('SADD', blobsKey(address), id)
end

-- `snapshot` has a position, and a blob's id and size unless it is all in `data`.
local function replaceSnapshot(address, snapshot, data)
  local key = snapshotKey(address)
  local old = redis.call('HGET', key, 'id')
  if old then
    -- Somebody may still be reading it.
    redis.call('EXPIRE', blobKey(address, old), SNAPSHOT_GRACE_SECONDS)
    redis.call('SREM', blobsKey(address), old)
  end
  redis.call('DEL', key)
  if snapshot.id then
    keepBlob(address, snapshot.id)
    redis.call('HSET', key, 'id', snapshot.id, 'size', snapshot.size)
  else
    redis.call('HSET', key, 'data', data)
  end
  redis.call('HSET', metaKey(address), 'snapshotAt', snapshot.position)
end

-- Takes a lock from its holder, whose commits are fenced from then on.
local function voidLock(address, node)
  releaseLock(address, node, redis.call('HGET', metaKey(address), 'busy') == '1')
  redis.call('HINCRBY', metaKey(address), 'epoch', 1)
end

-- The loose entries that have records past `after`, up to READ_BYTES, and their ends.
-- With `atLeastOne`, the first whatever its size.
local function readLoose(address, after, atLeastOne, most)
  most = most or 1024
  local entries, ends, bytes, from = {}, {}, 0, after + 1
  while #entries < most do
    local items = redis.call('XRANGE', journalKey(address), from, '+', 'COUNT', math.min(16, most))
    for _, item in ipairs(items) do
      local entry = item[2][2]
      bytes = bytes + #entry
      if bytes > READ_BYTES and not (atLeastOne and #entries == 0) then return entries, ends end
      entries[#entries + 1] = entry
      ends[#entries] = tonumber(string.sub(item[1], 1, -3))
    end
    if #items < 16 then break end
    from = ends[#ends] + 1
  end
  return entries, ends
end

-- The first segment that has records past `after`, and its end.
local function segmentAfter(address, after)
  return unpack(redis.call('ZRANGE', segmentsKey(address), after + 1, '+inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES'))
end

-- Loose entries with records past `after`, and the segment that comes before them, if there is one.
local function readJournal(address, after, atLeastOne, most)
  local segment, position = segmentAfter(address, after)
  if segment and redis.call('ZCOUNT', segmentsKey(address), position + 1, '+inf') > 0 then return {}, segment end
  return readLoose(address, after, atLeastOne, most), segment or false
end

-- The position at which the session began or will begin, and whether it has a record since.
local function originOf(address)
  local meta = redis.call('HMGET', metaKey(address), 'origin', 'head')
  local origin = tonumber(meta[1]) or 0
  return origin, (tonumber(meta[2]) or 0) > origin
end

local function queueLateErasure(address, origin)
  redis.call('ZADD', erasuresKey, nowMs() + LATE_ERASURE_MS, string.format('%s %d late', address, origin))
end

local function readImage(address)
  local meta = redis.call('HMGET', metaKey(address), 'origin', 'head', 'snapshotAt')
  local origin, head = tonumber(meta[1]) or 0, tonumber(meta[2]) or 0
  local snapshot = meta[3] and redis.call('HMGET', snapshotKey(address), 'data', 'id', 'size') or {}
  local from = tonumber(meta[3]) or origin
  if from >= head then return { origin, head, snapshot, from, {} } end
  return { origin, head, snapshot, from, readJournal(address, from, false) }
end

-- False unless the session exists.
local function readInfo(address)
  local info = redis.call('HMGET', metaKey(address), 'created', 'updated', 'epoch', 'head', 'unfinished', 'holder', 'busy', 'fault')
  return info[1] and info
end
