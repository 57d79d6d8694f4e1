-- ARGV: tenant.
return tonumber(redis.call('GET', tokensKey(ARGV[1], nowMs()))) or 0
