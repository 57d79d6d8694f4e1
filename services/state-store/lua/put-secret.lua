-- Sets a tenant's secret. Gives 0 if that would be one too many.
local name, sealed, most = ARGV[1], ARGV[2], tonumber(ARGV[3])
if redis.call('HEXISTS', KEYS[1], name) == 0 and redis.call('HLEN', KEYS[1]) >= most then return 0 end
redis.call('HSET', KEYS[1], name, sealed)
return 1
