-- ARGV: address, the end of an entry. Gives 1 if the entry is still in the outbox.
return redis.call('ZSCORE', outboxKey, ARGV[1] .. ' ' .. ARGV[2]) and 1 or 0
