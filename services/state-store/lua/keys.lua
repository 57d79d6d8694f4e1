-- Comes before every script of the state-store. KEYS[1] is the prefix of one partition's keys.
-- Each function here is made anew for every commit, so what commits do not need is in stubs.lua and reading.lua.
local prefix, holdersKey, unplacedKey, timersKey, outboxKey, mergesKey, erasuresKey

-- Hash: epoch, node, attempt (the last lock); holder (while it is held); head, origin, snapshotAt (positions);
-- unfinished, busy (its unfinished tasks need a node), posts (it has messaged other sessions), newest, created, updated; loose (the bytes in its stream); fault (why it could not be woken).
-- Deleting a session keeps the epoch and the positions as its tombstone. stubs.lua has the fields that concern tiers.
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

local function nowMs()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- The tokens that a tenant's sessions in this partition have used in one day of UTC.
local function tokensKey(tenant, now) return prefix .. 'tokens:' .. tenant .. ':' .. math.floor(now / 86400000) end

local function queueMerge(address) redis.call('ZADD', mergesKey, 'NX', nowMs() + MERGE_DELAY_MS, address) end

-- `idle:<agent>` is a sorted set of the agent's hibernated sessions, by when each was let go; one that wakes stays in it
-- until its turn comes. `idlers` is a sorted set of those agents, each by the earliest of its times.
local function markIdle(address, since)
  local agent, token = string.match(address, '^(.*)%.(.*)')
  redis.call('ZADD', prefix .. 'idle:' .. agent, since, token)
  redis.call('ZADD', prefix .. 'idlers', 'LT', since, agent)
end

local function releaseLock(address, node, busy)
  queueMerge(address)
  markIdle(address, nowMs())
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
