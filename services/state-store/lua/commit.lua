-- Appends to many sessions' journals. ARGV[1] is a JSON list of commits; ARGV[2] has their bytes, named by range.
-- Each names its partition, and touches only that one's keys.
-- Gives 1 for each that is committed, 0 for each that is fenced, or the text of an error.
-- Every turn comes through here, so a commit is a list, with text for each number that is only compared or stored.
local NONE = {}
local TOKENS_KEPT_SECONDS = 2 * 86400
local call = redis.call
local now = string.format('%d', nowMs())

local function bytesAt(range) return string.sub(ARGV[2], range[1], range[2]) end

-- What only some commits have.
local function applyExtras(address, extras, hasRecords, node, busy)
  enterPartition(prefix)
  local key = metaKey(address)
  if hasRecords then
    for _, id in ipairs(extras.blobs or NONE) do keepBlob(address, id) end
    if extras.posts then call('HSET', key, 'posts', 1) end
    if extras.tokens then
      local counter = tokensKey(string.match(address, '^[^.]*'), now)
      call('INCRBY', counter, extras.tokens)
      call('EXPIRE', counter, TOKENS_KEPT_SECONDS)
    end
    local snapshot = extras.snapshot
    if snapshot then replaceSnapshot(address, snapshot, snapshot.data and bytesAt(snapshot.data)) end
    if extras.sessionId and call('HSETNX', key, 'created', now) == 1 then
      call('ZADD', sessionsKey(address), 0, bytesAt(extras.sessionId))
    end
  end
  -- `sessionId` comes with the first commit under a lock.
  if extras.sessionId then call('SREM', unplacedKey, address) end
  if extras.wakeAt == 0 then
    call('ZREM', timersKey, address)
  elseif extras.wakeAt then
    call('ZADD', timersKey, extras.wakeAt, address)
  end
  if extras.release then releaseLock(address, node, busy == '1') end
end

local function apply(itsPrefix, address, epoch, node, attempt, after, position, entry, tasks, outbox, newest, unfinished, busy, extras)
  prefix = itsPrefix
  local key = metaKey(address)
  local meta = call('HMGET', key, 'epoch', 'node', 'attempt', 'holder', 'head', 'loose', 'unfinished', 'busy')
  local held, head, hasRecords = meta[4], meta[5] or '0', position ~= after
  -- The epoch alone is not enough: a promoted replica can hand one out twice.
  if meta[1] ~= epoch or meta[2] ~= node or meta[3] ~= attempt then return 0 end

  if head == position and (hasRecords or not held) then
    -- A repeat writes too: a restarted Redis may be answering from data that it never synced.
    call('HSET', key, 'head', head)
    return (held or (extras or NONE).release) and 1 or 0
  end
  if not held then return 0 end
  if head ~= after then
    enterPartition(prefix)
    -- A failover has lost commits. The holder will forget the session, so it has to be placed again.
    if tonumber(head) < tonumber(after) then voidLock(address, node) end
    return 0
  end

  local loose = tonumber(meta[6]) or 0
  if hasRecords then
    -- First, because it is the only write here that can be refused, and a script is not rolled back.
    call('XADD', journalKey(address), position, 'e', bytesAt(entry))
    local before = loose
    loose = loose + entry[2] - entry[1] + 1
    if before < READ_BYTES and loose >= READ_BYTES then
      enterPartition(prefix)
      queueMerge(address)
    end
    for i = 1, #tasks do call('HSET', tasksKey(address), tasks[i], position) end
    if outbox then call('ZADD', outboxKeyOf(prefix), now, address .. ' ' .. position) end
  end
  if extras then applyExtras(address, extras, hasRecords, node, busy) end
  -- A short turn begins and ends in one commit, and leaves these as they were.
  if meta[7] ~= unfinished or meta[8] ~= busy then call('HSET', key, 'unfinished', unfinished, 'busy', busy) end
  call('HSET', key, 'head', position, 'newest', newest, 'updated', now, 'loose', string.format('%d', loose))
  return 1
end

local results = {}
for i, commit in ipairs(cjson.decode(ARGV[1])) do
  local ok, result = pcall(apply, unpack(commit))
  results[i] = ok and result or tostring(type(result) == 'table' and result.err or result)
end
return results
