-- ARGV: an erasure that is done.
redis.call('ZREM', erasuresKey, ARGV[1])
