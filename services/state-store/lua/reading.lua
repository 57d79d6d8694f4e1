-- Follows keys.lua and stubs.lua: what scripts read of a session, in whichever tier it is.
-- Longer than a transfer may take.
local LATE_ERASURE_MS = 2 * 3600 * 1000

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
  local meta = metaOf(address)
  local origin = tonumber(meta.origin) or 0
  return origin, (tonumber(meta.head) or 0) > origin
end

local function queueLateErasure(address, origin)
  redis.call('ZADD', erasuresKey, nowMs() + LATE_ERASURE_MS, string.format('%s %d late', address, origin))
end

-- Where the session's objects are.
local function placeOf(meta) return { tonumber(meta.origin) or 0, meta.root or false, tonumber(meta.rootSize) or 0 } end

local function readImage(address, meta)
  local origin, head = tonumber(meta.origin) or 0, tonumber(meta.head) or 0
  local snapshot = meta.snapshotAt and redis.call('HMGET', snapshotKey(address), 'data', 'id', 'size') or {}
  local from = tonumber(meta.snapshotAt) or origin
  if from >= head then return { origin, head, snapshot, from, {} } end
  return { origin, head, snapshot, from, readJournal(address, from, false) }
end

-- False unless the session exists.
local function infoIn(meta)
  if not meta.created then return false end
  local holder, fault, archived = meta.holder or false, meta.fault or false, meta.archived or false
  return { meta.created, meta.updated, meta.epoch, meta.head, meta.unfinished, holder, meta.busy, fault, archived }
end

local function readInfo(address) return infoIn(metaOf(address)) end

local function hasOutboxItems(address)
  -- An entry stays loose until it is published.
  if redis.call('EXISTS', journalKey(address)) == 0 then return false end
  local cursor = '0'
  repeat
    local page = redis.call('ZSCAN', outboxKey, cursor, 'MATCH', address .. ' *', 'COUNT', 1000)
    if #page[2] > 0 then return true end
    cursor = page[1]
  until cursor == '0'
  return false
end
