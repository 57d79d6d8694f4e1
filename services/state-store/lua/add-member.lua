-- Adds ARGV[1] to the set KEYS[1]. As a script, it may write to a full Redis.
redis.call('SADD', KEYS[1], ARGV[1])
