-- ARGV: addresses. Gives those that a wait or a schedule is to wake.
local found = {}
for i, time in ipairs(redis.call('ZMSCORE', timersKey, unpack(ARGV))) do
  if time then found[#found + 1] = ARGV[i] end
end
return found
