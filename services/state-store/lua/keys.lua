-- Comes before every script of the state-store. KEYS[1] is the prefix of one partition's keys.
local prefix = KEYS[1]

-- Hash: epoch, node, attempt (the last lock); holder (while it is held); head, origin, snapshotAt (positions);
-- unfinished, busy (its unfinished tasks need a node), newest, created, updated. Deleting a session keeps the epoch and the positions as its tombstone.
local function metaKey(address) return prefix .. 'session:' .. address end
-- Stream: one item for each commit, whose id is the position of its last record.
local function journalKey(address) return prefix .. 'journal:' .. address end
-- Hash: data, or the id and size of a blob.
local function snapshotKey(address) return prefix .. 'snapshot:' .. address end
-- Hash: task key to the journal item that has the task's latest record.
local function tasksKey(address) return prefix .. 'tasks:' .. address end
-- Hash: chunk index to bytes. It expires unless a commit has named it.
local function blobKey(owner, id) return prefix .. 'blob:' .. owner .. ':' .. id end
-- Set: the ids of the blobs that commits have named.
local function blobsKey(address) return prefix .. 'blobs:' .. address end
-- Set: the sessions whose lock a node holds.
local function heldKey(node) return prefix .. 'held:' .. node end
-- Sorted set: an agent's session ids, in byte order.
local function sessionsKey(address) return prefix .. 'sessions:' .. string.match(address, '^(.*)%.') end
local holdersKey = prefix .. 'holders'
local unplacedKey = prefix .. 'unplaced'
-- Sorted set: sessions by the time at which a wait or a schedule next falls due.
local timersKey = prefix .. 'timers'
-- Sorted set: "<address> <journal item>" for each commit that is not yet on the streams, by time.
local outboxKey = prefix .. 'outbox'

local READ_BYTES = 256 * 1024

local function nowMs()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- The tokens that a tenant's sessions in this partition have used in one day of UTC.
local function tokensKey(tenant, now) return prefix .. 'tokens:' .. tenant .. ':' .. math.floor(now / 86400000) end

local function releaseLock(address, node, busy)
  if busy then redis.call('SADD', unplacedKey, address) end
  redis.call('SREM', heldKey(node), address)
  if redis.call('EXISTS', heldKey(node)) == 0 then redis.call('SREM', holdersKey, node) end
  redis.call('HDEL', metaKey(address), 'holder')
end

-- Takes a lock from its holder, whose commits are fenced from then on.
local function voidLock(address, node)
  releaseLock(address, node, redis.call('HGET', metaKey(address), 'busy') == '1')
  redis.call('HINCRBY', metaKey(address), 'epoch', 1)
end

-- The entries that have records past `after`, up to READ_BYTES; with `atLeastOne`, the first whatever its size.
local function readEntries(address, after, atLeastOne, most)
  most = most or 1024
  local entries, bytes, from = {}, 0, after + 1
  while #entries < most do
    local items = redis.call('XRANGE', journalKey(address), from, '+', 'COUNT', math.min(16, most))
    for _, item in ipairs(items) do
      local entry = item[2][2]
      bytes = bytes + #entry
      if bytes > READ_BYTES and not (atLeastOne and #entries == 0) then return entries end
      entries[#entries + 1] = entry
      from = '(' .. item[1]
    end
    if #items < 16 then break end
  end
  return entries
end

local function readImage(address)
  local meta = redis.call('HMGET', metaKey(address), 'origin', 'head', 'snapshotAt')
  local origin, head = tonumber(meta[1]) or 0, tonumber(meta[2]) or 0
  local snapshot = meta[3] and redis.call('HMGET', snapshotKey(address), 'data', 'id', 'size') or {}
  local from = tonumber(meta[3]) or origin
  return { origin, head, snapshot, from < head and readEntries(address, from, false) or {} }
end

-- False unless the session exists.
local function readInfo(address)
  local info = redis.call('HMGET', metaKey(address), 'created', 'updated', 'epoch', 'head', 'unfinished', 'holder', 'busy')
  return info[1] and info
end
