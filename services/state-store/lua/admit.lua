-- Reserves from a bucket that holds a minute's worth and refills evenly. ARGV: perMinute, cost, maxWaitMs.
-- Gives the milliseconds to wait before using it, or nil, reserving nothing, if that is over maxWaitMs.
-- A negative cost refunds. The key holds the time at which the bucket is full again, and expires then.
local MINUTE = 60000
local perMinute, cost, maxWait = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local time = redis.call('TIME')
local now = time[1] * 1000 + time[2] / 1000
local owed = math.max((tonumber(redis.call('GET', KEYS[1])) or 0) - now, 0)
local price = cost * MINUTE / perMinute

-- A cost larger than the bucket waits for a full one, and those after it wait for the rest.
local wait = cost > 0 and math.max(math.floor(owed + math.min(price, MINUTE) - MINUTE), 0) or 0
if wait > maxWait then return false end

owed = owed + price
if owed > 0 then
  redis.call('SET', KEYS[1], string.format('%.3f', now + owed), 'PX', string.format('%.0f', math.ceil(owed)))
else
  redis.call('DEL', KEYS[1])
end
return wait
