-- KEYS[1] is the prefix of one tenant's agents. ARGV: name. Gives its current version and its history.
return { redis.call('HGET', prefix .. 'current', ARGV[1]), redis.call('HGET', prefix .. 'history', ARGV[1]) }
