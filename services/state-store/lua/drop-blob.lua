-- ARGV: address, mover, the id of a blob that the archive now has. Gives false if the claim is lost.
local address, id = ARGV[1], ARGV[3]
if not isMover(address, ARGV[2]) then return false end
redis.call('HSET', metaKey(address), 'spilled', 1)
redis.call('SREM', blobsKey(address), id)
redis.call('UNLINK', blobKey(address, id))
return 1
