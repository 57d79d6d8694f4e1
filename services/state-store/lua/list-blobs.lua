-- ARGV: address, a cursor. Gives the next cursor; some of the blobs that commits have named, but for the snapshot's,
-- each with the indexes of its chunks; and the head.
local cursor, ids = unpack(redis.call('SSCAN', blobsKey(ARGV[1]), ARGV[2], 'COUNT', 100))
local snapshot, blobs = redis.call('HGET', snapshotKey(ARGV[1]), 'id'), {}
for _, id in ipairs(ids) do
  if id ~= snapshot then
    local indexes = {}
    -- A blob that was put twice has a count of that among its fields.
    for _, field in ipairs(redis.call('HKEYS', blobKey(ARGV[1], id))) do indexes[#indexes + 1] = tonumber(field) and field end
    blobs[#blobs + 1] = { id, indexes }
  end
end
return { cursor, blobs, tonumber(redis.call('HGET', metaKey(ARGV[1]), 'head')) or 0 }
