-- ARGV: subject, kind, when the review began, when the next is due or ''.
local key, item, againAt = prefix .. 'reviews', ARGV[1] .. ' ' .. ARGV[2], tonumber(ARGV[4]) or math.huge
-- Packs that were too young for this review, or came during it, share one more.
local youngest = ARGV[2] == 'files' and redis.call('ZRANGE', prefix .. 'uploads:' .. ARGV[1], -1, -1, 'WITHSCORES')[2]
if youngest and tonumber(youngest) >= tonumber(ARGV[3]) then againAt = math.min(againAt, tonumber(youngest) + 1) end
if againAt < math.huge then redis.call('ZADD', key, againAt, item) else redis.call('ZREM', key, item) end
