-- ARGV: the start of addresses, a cursor. Gives the time, the next cursor and a page of those sessions' outbox items.
local page = redis.call('ZSCAN', outboxKey, ARGV[2], 'MATCH', ARGV[1] .. '*', 'COUNT', 500)
local items = {}
for i = 1, #page[2], 2 do items[#items + 1] = page[2][i] end
return { nowMs(), page[1], items }
