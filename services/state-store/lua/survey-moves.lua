-- ARGV: the most of each to give, the age at which an archive is tidied. Gives the sessions that are due for a move,
-- the tidyings that are due, and each agent that has hibernated sessions, with the earliest time at which one was let go.
local now = nowMs()
local function due(key, time) return redis.call('ZRANGE', key, '-inf', time, 'BYSCORE', 'LIMIT', 0, ARGV[1]) end
return { now, due(movesKey(), now), due(tidyingsKey(), now - ARGV[2]), redis.call('ZRANGE', prefix .. 'idlers', 0, -1, 'WITHSCORES') }
