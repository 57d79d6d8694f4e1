-- ARGV: tenant, export id. Gives some of an import's timers and messages their real times, and gives how many remain.
local held = prefix .. 'imported:' .. ARGV[1] .. ':' .. ARGV[2]
for _, item in ipairs(redis.call('SPOP', held, 256)) do
  local kind, at, member = string.match(item, '^(%S+) (%d+) (.*)')
  -- A session that has been woken or deleted since has no such timer, or an earlier one.
  redis.call('ZADD', kind == 'timer' and timersKey or outboxKey, 'XX', 'LT', at, member)
end
return redis.call('SCARD', held)
