-- ARGV: owner, id, index, bytes. A chunk never changes once it is there.
local UNCLAIMED_SECONDS = 24 * 3600
local key = blobKey(ARGV[1], ARGV[2])
if redis.call('SISMEMBER', blobsKey(ARGV[1]), ARGV[2]) == 1 then
  -- A repeat writes too: a restarted Redis may be answering from data that it never synced.
  redis.call('HINCRBY', key, 'repeats', 1)
  return
end
redis.call('HSETNX', key, ARGV[3], ARGV[4])
redis.call('EXPIRE', key, UNCLAIMED_SECONDS)
if redis.call('EXISTS', metaKey(ARGV[1])) == 1 then noteGrowth(ARGV[1], #ARGV[4]) end
