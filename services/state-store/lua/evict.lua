-- ARGV: lease epoch, node. Voids some of a lost node's locks, and gives how many remain; -1 if the lease has moved.
local node = ARGV[2]
if redis.call('HGET', prefix .. 'lease', 'epoch') ~= ARGV[1] then return -1 end
for _, address in ipairs(redis.call('SRANDMEMBER', heldKey(node), 256)) do voidLock(address, node) end
return redis.call('SCARD', heldKey(node))
