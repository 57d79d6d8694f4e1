-- Stages a batch of an imported session's entries, where nothing reads them. With an arrival, makes them the session.
-- ARGV: address, the start of the staged keys, the batch as JSON, its entries' bytes; then the arrival as JSON, the
-- session's id and its snapshot unless that is a blob. Gives what import-begin.lua does, or 'lost'.

-- How long the timers and messages of an import that is never finished stay still.
local HELD_MS = 24 * 3600 * 1000
local address, staged, now = ARGV[1], prefix .. ARGV[2], nowMs()
local key, meta = metaKey(address), metaOf(address)
local parts = { 'journal', 'tasks', 'blobs', 'outbox', 'loose' }

if meta.created then
  for _, part in ipairs(parts) do redis.call('UNLINK', staged .. part) end
  -- A repeat writes too: a restarted Redis may be answering from data that it never synced.
  redis.call('SET', staged .. 'loose', 0, 'EX', 60)
  return meta.importedBy == ARGV[2] and { 'ok' } or { 'exists', meta.created }
end

local entries, blobs = unpack(cjson.decode(ARGV[3]))
local last = redis.call('XREVRANGE', staged .. 'journal', '+', '-', 'COUNT', 1)[1]
local reached, offset, added = last and tonumber(string.sub(last[1], 1, -3)) or 0, 0, 0
for _, entry in ipairs(entries) do
  local position, size, tasks, undelivered = unpack(entry)
  if tonumber(position) > reached then
    redis.call('XADD', staged .. 'journal', position, 'e', string.sub(ARGV[4], offset + 1, offset + size))
    for _, task in ipairs(tasks) do
      redis.call('HSET', staged .. 'tasks', task, position)
      redis.call('ZREM', deletedKey(address), task)
    end
    if undelivered then redis.call('SADD', staged .. 'outbox', address .. ' ' .. position) end
    added = added + size
  end
  offset = offset + size
end
for _, id in ipairs(blobs) do redis.call('SADD', staged .. 'blobs', id) end
local loose = redis.call('INCRBY', staged .. 'loose', added)
for _, part in ipairs(parts) do redis.call('PEXPIRE', staged .. part, LATE_ERASURE_MS) end
if not ARGV[5] then return { 'ok' } end

local arrival = cjson.decode(ARGV[5])
if meta.holder or (meta.origin or '0') ~= arrival.origin then return { 'held' } end
if redis.call('XLEN', staged .. 'journal') ~= tonumber(arrival.entries) then return { 'lost' } end

local function take(part, target)
  if redis.call('EXISTS', staged .. part) == 0 then return end
  redis.call('RENAME', staged .. part, target)
  redis.call('PERSIST', target)
end

-- Until the whole file is in, a session must not reach one that is still to come: that would make it anew.
local held = prefix .. 'imported:' .. string.match(address, '^[^.]*') .. ':' .. arrival.exportId
local function hold(kind, queue, member, at)
  redis.call('ZADD', queue, math.max(tonumber(at), now + HELD_MS), member)
  if tonumber(at) >= now + HELD_MS then return end
  redis.call('SADD', held, kind .. ' ' .. at .. ' ' .. member)
  redis.call('PEXPIRE', held, HELD_MS)
end

thaw(address)
take('journal', journalKey(address))
take('tasks', tasksKey(address))
local grown = loose
for _, id in ipairs(redis.call('SMEMBERS', staged .. 'blobs')) do
  keepBlob(address, id)
  grown = grown + READ_BYTES * redis.call('HLEN', blobKey(address, id))
end
if arrival.snapshot then replaceSnapshot(address, arrival.snapshot, ARGV[7]) end
for _, item in ipairs(redis.call('SMEMBERS', staged .. 'outbox')) do
  hold('message', outboxKey, item, '1')
  redis.call('HSET', key, 'posts', 1)
end
redis.call('UNLINK', staged .. 'blobs', staged .. 'outbox', staged .. 'loose')

if arrival.fault then
  redis.call('HSET', key, 'fault', arrival.fault)
elseif arrival.wakeAt ~= '0' then
  hold('timer', timersKey, address, arrival.wakeAt)
end
if (tonumber(meta.newest) or -1) <= tonumber(arrival.newestStamp) then redis.call('HSET', key, 'newest', arrival.newestStamp) end
-- Whoever is about to shelve its tombstone loses the claim.
redis.call('HDEL', key, 'mover', 'moverUntil', 'erasedAt')
redis.call('HINCRBY', key, 'epoch', 1)
redis.call('HSET', key, 'origin', arrival.origin, 'swept', arrival.origin, 'head', arrival.head, 'loose', loose,
  'unfinished', arrival.unfinished, 'busy', arrival.busy and 1 or 0, 'updated', arrival.updatedAt, 'created', arrival.createdAt)
redis.call('HSET', key, 'importedBy', ARGV[2], 'importedAt', now)
redis.call('ZADD', sessionsKey(address), 0, ARGV[6])
queueMerge(address)
markIdle(address, arrival.updatedAt)
noteGrowth(address, grown)
return { 'ok' }
