-- Takes a session's lock and reads what it is rebuilt from. ARGV: address, node, attempt, create, task keys...
local address, node, attempt, create = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4] == '1'
local meta = redis.call('HMGET', metaKey(address), 'epoch', 'node', 'attempt', 'holder', 'created', 'newest', 'fault')
local epoch, holder = tonumber(meta[1]) or 0, meta[4]

if meta[7] then return { 'faulty', meta[7] } end
if holder and holder ~= node then return { 'held', holder } end
if not meta[5] and not create then return { 'absent' } end
local lastAttempt = meta[2] == node and tonumber(meta[3]) or 0
if attempt < lastAttempt or (attempt == lastAttempt and not holder) then return { 'stale' } end
if attempt > lastAttempt then epoch = epoch + 1 end

local allNew = 1
for i = 5, #ARGV do
  if redis.call('HEXISTS', tasksKey(address), ARGV[i]) == 1 then allNew = 0 break end
end
local image = readImage(address)

-- A repeat writes too: a restarted Redis may be answering from data that it never synced.
redis.call('SADD', holdersKey, node)
redis.call('SADD', heldKey(node), address)
redis.call('HSET', metaKey(address), 'epoch', epoch, 'node', node, 'attempt', attempt, 'holder', node)
return { 'locked', epoch, tonumber(meta[6]) or -1, allNew, image }
