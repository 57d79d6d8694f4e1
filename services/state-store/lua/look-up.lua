-- ARGV: address, task keys... Gives a list of entries and segments, and for each of the first keys an index into it
-- and the end of its entry. The index is 0 for a task that Redis does not know, -1 for one that was deleted, and -2 for
-- an entry in the archive. Then: the archive's place, the position up to which only it has keys, and whether it has all.
local address = ARGV[1]
local meta = metaOf(address)
local origin, moved = tonumber(meta.origin) or 0, tonumber(meta.moved) or 0
local sources, found, indexOf, bytes = {}, {}, {}, 0

local function add(source, cost)
  if not indexOf[source] then
    sources[#sources + 1] = source
    indexOf[source] = #sources
    bytes = bytes + cost
  end
  return indexOf[source]
end

local function locate(position)
  if position <= origin then return -1 end
  if position <= moved then return -2 end
  local item = redis.call('XRANGE', journalKey(address), position, position)[1]
  if item then return add(item[2][2], #item[2][2]) end
  local segment = segmentAfter(address, position - 1)
  if not segment then return -1 end
  -- Each key copies its segment out of Redis, and each segment has to be expanded.
  bytes = bytes + #segment / 8
  return add(segment, READ_BYTES / 4)
end

for i = 2, #ARGV do
  local position = not meta.archived and tonumber(redis.call('HGET', tasksKey(address), ARGV[i]))
  if position and not indexOf[position] then
    if bytes > READ_BYTES then break end
    indexOf[position] = locate(position)
  end
  found[#found + 1] = position and { indexOf[position], position } or { wasDeleted(address, ARGV[i]) and -1 or 0, 0 }
end
return { sources, found, placeOf(meta), tonumber(meta.archived and meta.head or meta.forgotten) or 0, meta.archived }
