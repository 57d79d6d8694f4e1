-- ARGV: address, origin, the age at which an archive is tidied. Claims a tidying that is due, by making it young again.
local item, now = ARGV[1] .. ' ' .. ARGV[2], nowMs()
local since = tonumber(redis.call('ZSCORE', tidyingsKey(), item))
if not since or since > now - ARGV[3] then return false end
redis.call('ZADD', tidyingsKey(), now, item)
return 1
