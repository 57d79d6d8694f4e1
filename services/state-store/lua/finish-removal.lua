-- ARGV: address, packs that may be put again.
redis.call('ZREM', prefix .. 'removals:' .. ARGV[1], unpack(ARGV, 2))
