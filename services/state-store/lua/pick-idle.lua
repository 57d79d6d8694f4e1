-- ARGV: "<tenant>.<agent>", a time, the most to pick, the reason. Queues those of the agent's sessions for the archive
-- that have been hibernated since then. One that is awake, or needs a node, is entered again when it is next let go.
local agent, now = ARGV[1], nowMs()
local idle = prefix .. 'idle:' .. agent
for _, token in ipairs(redis.call('ZRANGE', idle, '-inf', ARGV[2], 'BYSCORE', 'LIMIT', 0, ARGV[3])) do
  local address = agent .. '.' .. token
  redis.call('ZREM', idle, token)
  if redis.call('EXISTS', metaKey(address)) == 1 and redis.call('HEXISTS', metaKey(address), 'holder') == 0 then
    redis.call('HSET', metaKey(address), 'leaving', ARGV[4])
    queueMove(address, now)
  end
end
local earliest = redis.call('ZRANGE', idle, 0, 0, 'WITHSCORES')[2]
if earliest then redis.call('ZADD', prefix .. 'idlers', earliest, agent) else redis.call('ZREM', prefix .. 'idlers', agent) end
