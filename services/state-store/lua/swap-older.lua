-- Drops a session's oldest segments, which a new root has. Gives false, changing nothing, unless they are as they were read.
-- ARGV: address, mover, the root's size, the end and the SHA-1 of the last segment, when task keys may next go or ''.
local address, mover, size, through, digest, forgetAt = unpack(ARGV)
local key = metaKey(address)
if not isMover(address, mover) then return false end
-- Positions alone are not enough: a promoted replica may have other entries at the same ones.
local last = redis.call('ZRANGE', segmentsKey(address), through, through, 'BYSCORE')[1]
if not last or redis.sha1hex(last) ~= digest then return false end

redis.call('HSET', key, 'root', mover, 'rootSize', size, 'moved', through)
if forgetAt ~= '' then redis.call('HSET', key, 'forgetAt', forgetAt) end
redis.call('ZREMRANGEBYSCORE', segmentsKey(address), '-inf', through)
redis.call('ZADD', tidyingsKey(), 'NX', nowMs(), address .. ' ' .. (redis.call('HGET', key, 'origin') or 0))
return 1
