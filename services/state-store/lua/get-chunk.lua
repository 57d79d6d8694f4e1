-- ARGV: owner, id, index. Gives the chunk, or the place of an archive that may have it.
local chunk = redis.call('HGET', blobKey(ARGV[1], ARGV[2]), ARGV[3])
-- A tenant's name is no address.
if chunk or not string.find(ARGV[1], '.', 1, true) then return chunk end
local meta = metaOf(ARGV[1])
return meta.spilled and placeOf(meta) or false
