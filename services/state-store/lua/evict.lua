-- ARGV: lease epoch, node. Voids some of a lost node's locks, and gives how many remain; -1 if the lease has moved.
local node = ARGV[2]
if redis.call('HGET', prefix .. 'lease', 'epoch') ~= ARGV[1] then return -1 end
for _, address in ipairs(redis.call('SRANDMEMBER', heldKey(node), 256)) do
  releaseLock(address, node, tonumber(redis.call('HGET', metaKey(address), 'unfinished')) or 0)
  redis.call('HINCRBY', metaKey(address), 'epoch', 1)
end
return redis.call('SCARD', heldKey(node))
