-- Takes, renews or gives up a partition's lease. ARGV: scheduler, milliseconds to hold it for (0 gives it up),
-- the epoch that the scheduler is working under (0 for none).
-- Gives the lease's epoch if this scheduler now holds it, and otherwise 0.
local key, scheduler, duration = KEYS[1] .. 'lease', ARGV[1], tonumber(ARGV[2])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local lease = redis.call('HMGET', key, 'holder', 'epoch', 'until')
local epoch = tonumber(lease[2]) or 0

local own = lease[1] == scheduler
if not own and (duration == 0 or (tonumber(lease[3]) or 0) > now) then return 0 end
-- Dispatches are numbered within an epoch, so a scheduler that starts on the partition afresh needs a new one.
if not own or epoch ~= tonumber(ARGV[3]) then
  -- Made from the time, so that it rises even if a failover has lost the last one.
  epoch = math.max(epoch + 1, now)
end
redis.call('HSET', key, 'holder', duration > 0 and scheduler or '', 'epoch', epoch, 'until', now + duration)
return duration > 0 and epoch or 0
