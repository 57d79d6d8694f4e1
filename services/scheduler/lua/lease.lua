-- Takes, renews or gives up a partition's lease. ARGV: scheduler, milliseconds to hold it for (0 gives it up).
-- Gives the lease's epoch if this scheduler now holds it, and otherwise 0.
local key, scheduler, duration = KEYS[1] .. 'lease', ARGV[1], tonumber(ARGV[2])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local lease = redis.call('HMGET', key, 'holder', 'epoch', 'until')
local epoch = tonumber(lease[2]) or 0

if lease[1] ~= scheduler then
  if duration == 0 or (tonumber(lease[3]) or 0) > now then return 0 end
  -- Made from the time, so that it rises even if a failover has lost the last one.
  epoch = math.max(epoch + 1, now)
end
redis.call('HSET', key, 'holder', duration > 0 and scheduler or '', 'epoch', epoch, 'until', now + duration)
return duration > 0 and epoch or 0
