-- Claims the next session that is due for a merge. Gives its address, its oldest loose entries,
-- their ends, and its last segment if they may join it; or, once it has none, its snapshot.
-- A claim that no swap follows runs out.
local CLAIM_MS = 30000
local JOINED_BYTES = 32 * 1024
local now = nowMs()
local address = redis.call('ZRANGE', mergesKey, '-inf', now, 'BYSCORE', 'LIMIT', 0, 1)[1]
if not address then return false end
local kind = nextToMerge(address)
if kind == 'snapshot' then
  redis.call('ZADD', mergesKey, now + CLAIM_MS, address)
  return { address, {}, {}, false, redis.call('HMGET', snapshotKey(address), 'data', 'id', 'size') }
elseif not kind then
  redis.call('ZREM', mergesKey, address)
  return { address, {}, {}, false }
end

-- No segment spans the snapshot, so a wake expands nothing that it does not need.
local snapshotAt = tonumber(redis.call('HGET', metaKey(address), 'snapshotAt')) or 0
local entries, ends = readLoose(address, 0, true, 4096)
local covered = ends[1] <= snapshotAt
local run = {}
for i, position in ipairs(ends) do
  if covered and position > snapshotAt then break end
  -- The outbox's sweep reads only loose entries.
  if redis.call('ZSCORE', outboxKey, address .. ' ' .. position) then break end
  run[i] = entries[i]
end
redis.call('ZADD', mergesKey, now + (#run > 0 and CLAIM_MS or MERGE_DELAY_MS), address)

local last = redis.call('ZRANGE', segmentsKey(address), -1, -1, 'WITHSCORES')
local joinable = #run > 0 and last[1] and #last[1] <= JOINED_BYTES and covered == (tonumber(last[2]) <= snapshotAt)
return { address, run, ends, joinable and last[1] or false }
