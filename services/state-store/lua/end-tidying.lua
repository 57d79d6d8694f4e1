-- ARGV: address, origin, the root that the tidying went by or ''. It stays queued if the archive is changing.
local meta = metaOf(ARGV[1])
if (meta.origin or '0') == ARGV[2] and (meta.mover or (meta.root or '') ~= ARGV[3]) then return end
redis.call('ZREM', tidyingsKey(), ARGV[1] .. ' ' .. ARGV[2])
