-- ARGV: address, task key, its stamp, the head at which the session is known not to have the task (empty to only ask).
-- Gives 1 if the session has not accepted the task and never will: it takes the key for that of a deleted task.
local address, key = ARGV[1], ARGV[2]
-- Tells it from a task that was accepted and then deleted.
local barred = prefix .. 'barred:' .. address .. ':' .. key
if redis.call('EXISTS', barred) == 0 then
  -- Nobody holds a faulty session, so whoever wakes it next reads what is written here.
  local meta = metaOf(address)
  if not meta.fault or meta.holder or ARGV[4] ~= (meta.head or '0') then return 0 end
  if (tonumber(thaw(address).newest) or -1) < tonumber(ARGV[3]) then redis.call('HSET', metaKey(address), 'newest', ARGV[3]) end
end
-- A repeat writes too: a restarted Redis may be answering from data that it never synced.
markDeleted(address, { key })
redis.call('SET', barred, 1, 'PX', KEYS_KEPT_MS)
return 1
