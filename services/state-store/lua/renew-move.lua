-- ARGV: address, mover, the length of a claim.
if isMover(ARGV[1], ARGV[2]) then redis.call('HSET', metaKey(ARGV[1]), 'moverUntil', nowMs() + ARGV[3]) end
