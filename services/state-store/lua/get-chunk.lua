-- ARGV: owner, id, index.
return redis.call('HGET', blobKey(ARGV[1], ARGV[2]), ARGV[3])
