-- ARGV: address, after, and optionally the most loose entries to give. Gives the head, then what `readJournal` does.
local head = tonumber(redis.call('HGET', metaKey(ARGV[1]), 'head')) or 0
local after = tonumber(ARGV[2])
if after >= head then return { head, {} } end
return { head, readJournal(ARGV[1], after, true, tonumber(ARGV[3])) }
