-- Takes a session's lock and reads what it is rebuilt from. ARGV: address, node, attempt, create, task keys...
local address, node, attempt, create = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4] == '1'
local meta, isStub = metaOf(address)
local epoch, holder = tonumber(meta.epoch) or 0, meta.holder

if meta.fault then return { 'faulty', meta.fault } end
if holder and holder ~= node then return { 'held', holder } end
if not meta.created and not create then return { 'absent' } end
if meta.archived then return { 'archived', placeOf(meta) } end
local lastAttempt = meta.node == node and tonumber(meta.attempt) or 0
if attempt < lastAttempt or (attempt == lastAttempt and not holder) then return { 'stale' } end
if attempt > lastAttempt then epoch = epoch + 1 end

local allNew = 1
for i = 5, #ARGV do
  if redis.call('HEXISTS', tasksKey(address), ARGV[i]) == 1 or wasDeleted(address, ARGV[i]) then allNew = 0 break end
end
local image = readImage(address, meta)

if isStub then thaw(address) end
-- A repeat writes too: a restarted Redis may be answering from data that it never synced.
redis.call('SADD', holdersKey, node)
redis.call('SADD', heldKey(node), address)
redis.call('HSET', metaKey(address), 'epoch', epoch, 'node', node, 'attempt', attempt, 'holder', node)
return { 'locked', epoch, tonumber(meta.newest) or -1, allNew, image }
