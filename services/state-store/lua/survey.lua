return { redis.call('SMEMBERS', holdersKey), redis.call('SRANDMEMBER', unplacedKey, 512) }
