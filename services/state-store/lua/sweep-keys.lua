-- ARGV: address, mover, a cursor. Sets apart some task keys of the session's deleted forerunners, so that they expire.
-- Gives the next cursor, which is 0 at the end, or false if the claim is lost.
local address = ARGV[1]
if not isMover(address, ARGV[2]) then return false end
local origin = originOf(address)
local cursor, fields = unpack(redis.call('HSCAN', tasksKey(address), ARGV[3], 'COUNT', 500))
local keys = {}
for i = 1, #fields, 2 do
  if tonumber(fields[i + 1]) <= origin then keys[#keys + 1] = fields[i] end
end
if #keys > 0 then
  markDeleted(address, keys)
  redis.call('HDEL', tasksKey(address), unpack(keys))
end
if cursor == '0' then redis.call('HSET', metaKey(address), 'swept', origin) end
return cursor
