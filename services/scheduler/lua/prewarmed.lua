-- KEYS[1] marks a run of prewarming as done in one partition. ARGV: for how many milliseconds to set it; 0 only asks.
-- Gives whether it was set before.
local was = redis.call('EXISTS', KEYS[1])
if was == 0 and ARGV[1] ~= '0' then redis.call('SET', KEYS[1], 1, 'PX', ARGV[1]) end
return was
