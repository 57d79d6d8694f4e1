-- ARGV: address, task keys... Gives a list of entries, and for each of the first keys an index into it:
-- 0 for a task that the session never had, and -1 for one that was deleted.
local address = ARGV[1]
local entries, indexes, indexOf, bytes = {}, {}, {}, 0
for i = 2, #ARGV do
  local position = redis.call('HGET', tasksKey(address), ARGV[i])
  if position and not indexOf[position] then
    if bytes > READ_BYTES then break end
    local item = redis.call('XRANGE', journalKey(address), position, position)[1]
    if item then
      entries[#entries + 1] = item[2][2]
      bytes = bytes + #item[2][2]
    end
    indexOf[position] = item and #entries or -1
  end
  indexes[#indexes + 1] = position and indexOf[position] or 0
end
return { entries, indexes }
