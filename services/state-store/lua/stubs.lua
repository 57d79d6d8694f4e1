-- Follows keys.lua. An archived session, or an old tombstone, has no key of its own: only a stub in a sorted set.
--
-- A session's hash also has: root, rootSize (the object that leads to its archive); moved (Redis has no entry up to
-- this position); forgotten (nor task keys up to this one), forgetAt (when more may go); spilled (blobs have moved);
-- grown (bytes added since the last move); swept (the origin whose earlier task keys have been set apart); erasedAt;
-- leaving (why it is to be archived); mover, moverUntil (a claim); archived (the hash stands for a stub, and whatever
-- else Redis has is a restore in progress); restorer, restorerUntil (that restore).

-- How long the key of a task holds off a repeat, with an hour for clocks that differ.
local KEYS_KEPT_MS = 25 * 3600 * 1000
local MOVE_FROM_BYTES = 1024 * 1024
-- Time for a commit to name the blob that is arriving.
local MOVE_DELAY_MS = 2000
local RESTORE_PATIENCE_MS = 30000
local BASE64URL = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_'

-- Sorted set: an agent's stubs of one kind, 'archived' or 'erased', in the byte order of their ids.
local function stubsKey(kind, address) return prefix .. kind .. ':' .. string.match(address, '^(.*)%.') end
-- Sorted set: the keys of tasks that were deleted, by when each may be forgotten.
local function deletedKey(address) return prefix .. 'deleted:' .. address end
-- Sorted set: sessions that may have something to move out of Redis, by when.
local function movesKey() return prefix .. 'moves' end
-- Sorted set: "<address> <origin>" for each archive that may have objects which nothing names, by when it was written.
local function tidyingsKey() return prefix .. 'tidyings' end

local function sessionIdOf(address)
  local bytes, bits, count = {}, 0, 0
  for letter in string.gmatch(string.match(address, '^.*%.(.*)'), '.') do
    bits, count = bits * 64 + string.find(BASE64URL, letter, 1, true) - 1, count + 6
    if count >= 8 then
      count = count - 8
      bytes[#bytes + 1] = string.char(math.floor(bits / 2 ^ count))
      bits = bits % 2 ^ count
    end
  end
  return table.concat(bytes)
end

-- A stub is its id, two zero bytes and its fields. A zero in the id is followed by a one, which keeps the ids' order.
local function escaped(id) return (string.gsub(id, '%z', '\0\1')) end
local function idInStub(stub) return (string.gsub(string.match(stub, '^(.-)%z%z'), '%z\1', '\0')) end

local function packStub(address, meta)
  local function number(name) return tonumber(meta[name]) or 0 end
  local stub = escaped(sessionIdOf(address)) .. '\0\0'
  if not meta.created then return stub .. cmsgpack.pack(number('epoch'), number('origin')) end
  local counts = cmsgpack.pack(number('epoch'), number('origin'), number('head'), number('unfinished'), number('rootSize'))
  return stub .. struct.pack('>I6I6c8', meta.created, meta.updated, meta.root) .. counts
end

local function unpackStub(kind, fields)
  local meta = { busy = 0, unfinished = 0 }
  if kind == 'erased' then
    meta.epoch, meta.origin = cmsgpack.unpack(fields)
    meta.head = meta.origin
  else
    meta.archived, meta.spilled = 1, 1
    meta.created, meta.updated, meta.root = struct.unpack('>I6I6c8', fields)
    meta.epoch, meta.origin, meta.head, meta.unfinished, meta.rootSize = cmsgpack.unpack(string.sub(fields, 21))
  end
  meta.swept = meta.origin
  for name, value in pairs(meta) do
    if type(value) == 'number' then meta[name] = string.format('%d', value) end
  end
  return meta
end

-- The session's hash as a table, or what its stub stands for; then the stub and its set, if it is one.
local function metaOf(address)
  local meta, fields = {}, redis.call('HGETALL', metaKey(address))
  for i = 1, #fields, 2 do meta[fields[i]] = fields[i + 1] end
  if #fields > 0 then return meta end
  local id
  for _, kind in ipairs({ 'archived', 'erased' }) do
    local key = stubsKey(kind, address)
    if redis.call('EXISTS', key) == 1 then
      id = id or escaped(sessionIdOf(address))
      local stub = redis.call('ZRANGE', key, '[' .. id .. '\0\0', '(' .. id .. '\0\1', 'BYLEX')[1]
      if stub then return unpackStub(kind, string.sub(stub, #id + 3)), stub, key end
    end
  end
  return meta
end

local function queueMove(address, at) redis.call('ZADD', movesKey(), 'LT', at, address) end

-- Turns a stub back into a hash, which must come before any write to that. Gives what `metaOf` does.
local function thaw(address)
  local meta, stub, key = metaOf(address)
  if not stub then return meta end
  for name, value in pairs(meta) do redis.call('HSET', metaKey(address), name, value) end
  if meta.created then redis.call('ZADD', sessionsKey(address), 0, sessionIdOf(address)) end
  redis.call('ZREM', key, stub)
  -- In case nothing more comes of it.
  queueMove(address, nowMs() + RESTORE_PATIENCE_MS)
  return meta
end

-- Removes all of a session but its hash and its task keys.
local function dropContents(address)
  for _, id in ipairs(redis.call('SMEMBERS', blobsKey(address))) do redis.call('UNLINK', blobKey(address, id)) end
  redis.call('UNLINK', blobsKey(address), journalKey(address), segmentsKey(address), snapshotKey(address))
  redis.call('ZREM', mergesKey, address)
  local agent, token = string.match(address, '^(.*)%.(.*)')
  redis.call('ZREM', prefix .. 'idle:' .. agent, token)
end

-- Leaves only a stub of a tombstone, or of a session that is all in its archive.
local function shelve(address, meta)
  redis.call('ZADD', stubsKey(meta.created and 'archived' or 'erased', address), 0, packStub(address, meta))
  dropContents(address)
  redis.call('UNLINK', metaKey(address), tasksKey(address))
  redis.call('ZREM', sessionsKey(address), sessionIdOf(address))
  redis.call('ZREM', movesKey(), address)
end

local function noteGrowth(address, bytes)
  if redis.call('HINCRBY', metaKey(address), 'grown', bytes) >= MOVE_FROM_BYTES then
    queueMove(address, nowMs() + MOVE_DELAY_MS)
  end
end

-- Whether the session is to be archived, and nothing that would put that off has happened since.
local function isLeaving(address, meta)
  if not (meta.leaving and meta.created) or meta.holder or meta.fault or meta.archived or meta.busy == '1' then return false end
  local agent, token = string.match(address, '^(.*)%.(.*)')
  return not redis.call('ZSCORE', prefix .. 'idle:' .. agent, token)
end

-- Whether `mover` still has its claim, and so may change what Redis has of the session.
local function isMover(address, mover) return redis.call('HGET', metaKey(address), 'mover') == mover end

local function markDeleted(address, keys)
  local key, now = deletedKey(address), nowMs()
  for _, task in ipairs(keys) do redis.call('ZADD', key, now + KEYS_KEPT_MS, task) end
  local expired = redis.call('ZRANGE', key, '-inf', now, 'BYSCORE', 'LIMIT', 0, 2 * #keys)
  if #expired > 0 then redis.call('ZREMRANGEBYRANK', key, 0, #expired - 1) end
  redis.call('PEXPIRE', key, KEYS_KEPT_MS)
end

local function wasDeleted(address, task) return redis.call('ZSCORE', deletedKey(address), task) end
