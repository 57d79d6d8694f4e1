-- Brings a part of an archived session back. Nothing reads it before the step 'done'. Gives the restorer, which the next
-- part must name, or false, changing nothing, if the session is no longer archived as it was or earlier parts are gone.
-- ARGV: address, root, a name for a new restorer, the restorer so far or '', then steps of four values each.
local address, root, restorer = ARGV[1], ARGV[2], ARGV[4]
local key, now = metaKey(address), nowMs()
local meta = metaOf(address)
if not meta.archived or meta.root ~= root or (restorer ~= '' and restorer ~= meta.restorer) then return false end

thaw(address)
-- State-stores that restore at the same time write the same things.
restorer = meta.restorer or ARGV[3]
redis.call('HSET', key, 'restorer', restorer, 'restorerUntil', now + RESTORE_PATIENCE_MS)

local steps = {}
function steps.task(task, position) redis.call('HSET', tasksKey(address), task, position) end
function steps.segment(position, segment) redis.call('ZADD', segmentsKey(address), position, segment) end
function steps.snapshot(field, value) redis.call('HSET', snapshotKey(address), field, value) end
function steps.meta(field, value) redis.call('HSET', key, field, value) end
function steps.newest(stamp) redis.call('HSET', key, 'newest', math.max(stamp, tonumber(meta.newest) or -1)) end
function steps.chunk(id, index, bytes)
  redis.call('HSET', blobKey(address, id), index, bytes)
  keepBlob(address, id)
end
function steps.done()
  redis.call('HDEL', key, 'archived', 'restorer', 'restorerUntil')
  -- In case no lock follows.
  markIdle(address, now)
end
for i = 5, #ARGV, 4 do steps[ARGV[i]](ARGV[i + 1], ARGV[i + 2], ARGV[i + 3]) end
return restorer
