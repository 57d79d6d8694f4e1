-- Appends to many sessions' journals. ARGV[1] is a JSON list of commits; ARGV[2] has their bytes, named by range.
-- Each names its partition, and touches only that one's keys.
-- Gives 1 for each that is committed, 0 for each that is fenced, or the text of an error.
local NONE = {}
local TOKENS_KEPT_SECONDS = 2 * 86400
-- As text, since Redis would format a number anew for each command.
local now = tostring(nowMs())

local function bytesAt(range) return string.sub(ARGV[2], range[1], range[2]) end

local function apply(c)
  if c.prefix ~= prefix then enterPartition(c.prefix) end
  local address = c.address
  local key = metaKey(address)
  local meta = redis.call('HMGET', key, 'epoch', 'node', 'attempt', 'holder', 'head', 'loose', 'unfinished', 'busy')
  local head, loose = tonumber(meta[5]) or 0, tonumber(meta[6]) or 0
  -- The epoch alone is not enough: a promoted replica can hand one out twice.
  if tonumber(meta[1]) ~= c.epoch or meta[2] ~= c.node or tonumber(meta[3]) ~= c.attempt then return 0 end

  if head == c.head and (c.head > c.after or not meta[4]) then
    -- A repeat writes too: a restarted Redis may be answering from data that it never synced.
    redis.call('HSET', key, 'head', head)
    return (meta[4] or c.release) and 1 or 0
  end
  -- A failover has lost commits. The holder will forget the session, so it has to be placed again.
  if head < c.after and meta[4] then voidLock(address, c.node) end
  if head ~= c.after or not meta[4] then return 0 end

  local position = tostring(c.head)
  if c.head > c.after then
    -- First, because it is the only write here that can be refused, and a script is not rolled back.
    redis.call('XADD', journalKey(address), position .. '-0', 'e', bytesAt(c.entry))
    local before = loose
    loose = loose + c.entry[2] - c.entry[1] + 1
    if before < READ_BYTES and loose >= READ_BYTES then queueMerge(address) end
    for _, task in ipairs(c.tasks) do redis.call('HSET', tasksKey(address), task, position) end
    for _, id in ipairs(c.blobs or NONE) do keepBlob(address, id) end
    if c.posts then redis.call('HSET', key, 'posts', 1) end
    if c.outbox then redis.call('ZADD', outboxKey, now, address .. ' ' .. position) end
    if c.tokens then
      local key = tokensKey(string.match(address, '^[^.]*'), now)
      redis.call('INCRBY', key, c.tokens)
      redis.call('EXPIRE', key, TOKENS_KEPT_SECONDS)
    end
    if c.snapshot then replaceSnapshot(address, c.snapshot, c.snapshot.data and bytesAt(c.snapshot.data)) end
    if c.sessionId and redis.call('HSETNX', key, 'created', now) == 1 then
      redis.call('ZADD', sessionsKey(address), 0, bytesAt(c.sessionId))
    end
  end
  -- `sessionId` comes with the first commit under a lock.
  if c.sessionId then redis.call('SREM', unplacedKey, address) end
  if c.wakeAt == 0 then
    redis.call('ZREM', timersKey, address)
  elseif c.wakeAt then
    redis.call('ZADD', timersKey, c.wakeAt, address)
  end
  if c.release then releaseLock(address, c.node, c.busy) end
  -- A short turn begins and ends in one commit, and leaves these as they were.
  local busy = c.busy and '1' or '0'
  if tonumber(meta[7]) ~= c.unfinished or meta[8] ~= busy then redis.call('HSET', key, 'unfinished', c.unfinished, 'busy', busy) end
  redis.call('HSET', key, 'head', position, 'newest', c.newest, 'updated', now, 'loose', loose)
  return 1
end

local results = {}
for i, commit in ipairs(cjson.decode(ARGV[1])) do
  local ok, result = pcall(apply, commit)
  results[i] = ok and result or tostring(type(result) == 'table' and result.err or result)
end
return results
