-- Replaces a snapshot with a smaller form of itself. Gives 0, changing nothing, unless it is as it was read.
-- ARGV: address, a field of the old one and its value, the new one's blob id or '', its size, its chunks.
-- With no chunks the old one stays, and is not tried again.
local FIRST_CHUNK = 6
local address, field, value, id, size = unpack(ARGV, 1, FIRST_CHUNK - 1)
if redis.call('HGET', snapshotKey(address), field) ~= value then return 0 end

local position = redis.call('HGET', metaKey(address), 'snapshotAt')
if id ~= '' then
  for i = FIRST_CHUNK, #ARGV do redis.call('HSET', blobKey(address, id), i - FIRST_CHUNK, ARGV[i]) end
  replaceSnapshot(address, { position = position, id = id, size = size })
elseif ARGV[FIRST_CHUNK] then
  replaceSnapshot(address, { position = position }, ARGV[FIRST_CHUNK])
end
redis.call('HSET', snapshotKey(address), 'final', 1)
requeueMerge(address)
return 1
