-- Replaces a session with a stub that names its new root. Gives false, changing nothing, unless it is as it was read.
-- ARGV: address, mover, the root's size, the head, epoch, node and attempt that were read, the snapshot's blob or ''.
local address, mover, size, head, epoch, node, attempt, blob = unpack(ARGV)
local meta = metaOf(address)
if meta.mover ~= mover or not isLeaving(address, meta) or hasOutboxItems(address) then return false end
if meta.head ~= head or meta.epoch ~= epoch or (meta.node or '') ~= node or (meta.attempt or '') ~= attempt then return false end
if (redis.call('HGET', snapshotKey(address), 'id') or '') ~= blob then return false end

meta.root, meta.rootSize = mover, size
shelve(address, meta)
redis.call('ZADD', tidyingsKey(), 'NX', nowMs(), address .. ' ' .. (meta.origin or 0))
return 1
