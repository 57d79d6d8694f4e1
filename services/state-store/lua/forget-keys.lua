-- ARGV: address, mover, the end of a volume, when the next one's keys may go or '', task keys...
-- Drops those whose latest record is in that volume. Gives false if the claim is lost.
local address, through = ARGV[1], tonumber(ARGV[3])
local key = metaKey(address)
if not isMover(address, ARGV[2]) then return false end
redis.call('HSET', key, 'forgotten', math.max(through, tonumber(redis.call('HGET', key, 'forgotten')) or 0))
for i = 5, #ARGV do
  local position = tonumber(redis.call('HGET', tasksKey(address), ARGV[i]))
  if position and position <= through then redis.call('HDEL', tasksKey(address), ARGV[i]) end
end
if ARGV[4] == '' then redis.call('HDEL', key, 'forgetAt') else redis.call('HSET', key, 'forgetAt', ARGV[4]) end
return 1
