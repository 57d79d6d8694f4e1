-- Follows the state-store's keys.lua and stubs.lua. ARGV: the hash of an archived session as JSON, then addresses.
local meta = cjson.decode(ARGV[1])
for i = 2, #ARGV do shelve(ARGV[i], meta) end
