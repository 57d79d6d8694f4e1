-- ARGV: addresses. Enters in the queues those that are in none: sessions and tombstones that an earlier release left.
for _, address in ipairs(ARGV) do
  local meta, isStub = metaOf(address)
  local agent, token = string.match(address, '^(.*)%.(.*)')
  local isQueued = redis.call('ZSCORE', prefix .. 'idle:' .. agent, token) or redis.call('ZSCORE', movesKey(), address)
  if next(meta) and not (isStub or isQueued or meta.holder or meta.fault) then
    if meta.created then markIdle(address, meta.updated) else queueMove(address, nowMs()) end
  end
end
