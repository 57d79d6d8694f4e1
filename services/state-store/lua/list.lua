-- ARGV: "<tenant>.<agent>", what the ids start with, limit, whether to leave out stubs, and optionally the id to continue
-- after. Gives session ids: up to the limit of hot ones, and as many archived ones.
local agent, start, limit, hotOnly, after = ARGV[1] .. '.', ARGV[2], ARGV[3], ARGV[4] == '1', ARGV[5]
-- No UTF-8 text has the byte 255, so it sorts after every id with a given start.
local function page(key, from, to) return redis.call('ZRANGE', key, from, '(' .. to .. '\255', 'BYLEX', 'LIMIT', 0, limit) end

local ids = page(sessionsKey(agent), after and '(' .. after or '[' .. start, start)
if hotOnly then return ids end
local from = '[' .. (after and escaped(after) .. '\0\1' or escaped(start))
for _, stub in ipairs(page(stubsKey('archived', agent), from, escaped(start))) do ids[#ids + 1] = idInStub(stub) end
return ids
