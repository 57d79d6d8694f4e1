-- ARGV: owner, id. Lets a blob that has served its purpose go soon. Not at once: the call may be repeated.
redis.call('EXPIRE', blobKey(ARGV[1], ARGV[2]), 120)
