-- ARGV: address, after, and optionally the most entries to give. Gives the head and some entries.
local head = tonumber(redis.call('HGET', metaKey(ARGV[1]), 'head')) or 0
local after = tonumber(ARGV[2])
return { head, after < head and readEntries(ARGV[1], after, true, tonumber(ARGV[3])) or {} }
