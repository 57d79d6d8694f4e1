-- ARGV: address, the origin that the session had. Gives 'ok' and the origin that it can have here; 'exists' and when
-- that session was made; 'held'; or 'again', while the task keys of a deleted one are being set apart.
local address, wanted = ARGV[1], ARGV[2]
local meta = metaOf(address)
if meta.created then return { 'exists', meta.created } end
if meta.holder then return { 'held' } end

-- The imported keys will take the place of this hash.
local keys = redis.call('HRANDFIELD', tasksKey(address), 500)
if #keys > 0 then
  markDeleted(address, keys)
  redis.call('HDEL', tasksKey(address), unpack(keys))
  return { 'again' }
end

local origin = tonumber(meta.origin) or 0
if origin >= tonumber(wanted) then return { 'ok', origin } end
-- So that packs which are stored for it are erased if it never arrives.
thaw(address)
redis.call('HSET', metaKey(address), 'origin', wanted, 'head', wanted)
queueMove(address, nowMs() + RESTORE_PATIENCE_MS)
return { 'ok', tonumber(wanted) }
