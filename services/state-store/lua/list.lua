-- ARGV: "<tenant>.<agent>", the bounds of ZRANGE BYLEX, limit. Gives session ids.
return redis.call('ZRANGE', sessionsKey(ARGV[1] .. '.'), ARGV[2], ARGV[3], 'BYLEX', 'LIMIT', 0, ARGV[4])
