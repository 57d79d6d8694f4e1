-- Replaces a session's oldest loose entries with a segment. Gives 0, changing nothing, unless they are as they were read.
-- ARGV: address, the ends of the first and the last entry, the last entry, the segment that the new one takes in or '',
-- the new segment, the size of the entries.
local address, first, last, lastEntry, replaced, segment, bytes = unpack(ARGV)
local journal, segments = journalKey(address), segmentsKey(address)

local oldest = redis.call('XRANGE', journal, '-', '+', 'COUNT', 1)[1]
if not oldest or oldest[1] ~= first .. '-0' then return 0 end
-- Positions alone are not enough: a promoted replica may have other entries at the same ones.
local newest = redis.call('XRANGE', journal, last, last)[1]
if not newest or newest[2][2] ~= lastEntry then return 0 end
if replaced ~= '' and redis.call('ZRANGE', segments, -1, -1)[1] ~= replaced then return 0 end

redis.call('ZADD', segments, last, segment)
if replaced ~= '' then redis.call('ZREM', segments, replaced) end
redis.call('XTRIM', journal, 'MINID', last + 1)
redis.call('HINCRBY', metaKey(address), 'loose', -bytes)
noteGrowth(address, #segment - #replaced)
-- Even an empty stream takes memory.
if redis.call('XLEN', journal) == 0 then
  redis.call('DEL', journal)
  redis.call('HDEL', metaKey(address), 'loose')
end
requeueMerge(address)
return 1
