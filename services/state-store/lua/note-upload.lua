-- ARGV: address, pack, grace. Shields a pack that is about to be put, and gives 1; or 0 while it is being removed.
local address, pack, now = ARGV[1], ARGV[2], nowMs()
if (tonumber(redis.call('ZSCORE', prefix .. 'removals:' .. address, pack)) or 0) > now then return 0 end
-- Sorted set: packs by the end of their grace. It outlasts them, for a review that is under way.
local key, safeUntil, SPARE_MS = prefix .. 'uploads:' .. address, now + ARGV[3], 3600 * 1000
redis.call('ZREMRANGEBYSCORE', key, '-inf', now)
redis.call('ZADD', key, 'GT', safeUntil, pack)
redis.call('PEXPIRE', key, ARGV[3] + SPARE_MS)
redis.call('ZADD', prefix .. 'reviews', 'LT', safeUntil + 1, address .. ' files')
return 1
