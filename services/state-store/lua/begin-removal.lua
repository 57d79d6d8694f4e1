-- ARGV: address, for how long, packs. Bars those from being put that are not in their grace or barred already, and gives them.
local address, now = ARGV[1], nowMs()
-- A grant that is not delivered yet is read from these packs.
if hasOutboxItems(address) then return {} end

-- Sorted set: packs by the time until which a request to remove them may still take effect.
local key, barred = prefix .. 'removals:' .. address, {}
redis.call('ZREMRANGEBYSCORE', key, '-inf', now)
for i = 3, #ARGV do
  local safeUntil = tonumber(redis.call('ZSCORE', prefix .. 'uploads:' .. address, ARGV[i])) or 0
  if safeUntil < now and redis.call('ZADD', key, 'NX', now + ARGV[2], ARGV[i]) == 1 then barred[#barred + 1] = ARGV[i] end
end
if #barred > 0 then redis.call('PEXPIRE', key, ARGV[2]) end
return barred
