-- KEYS[1] is the prefix of one tenant's agents. ARGV: the staffs that were read and the routes to write, as JSON.
-- Gives each task's route, which is the one that it had if it had one; or nil if another state-store has routed to these agents since.
local MOST_ON_THEIR_WAY = 1024
local call, now = redis.call, nowMs()
local staffs, routes = cjson.decode(ARGV[1]), {}

for _, staff in ipairs(staffs) do
  if (tonumber(call('HGET', prefix .. 'rounds', staff.agent)) or 0) ~= staff.round then return false end
end
for _, staff in ipairs(staffs) do
  for _, name in ipairs(staff.deleted) do call('ZREM', prefix .. 'workers:' .. staff.agent, name) end
  for _, task in ipairs(staff.landed) do call('ZREM', prefix .. 'routed:' .. staff.agent, task) end
end

for i, new in ipairs(cjson.decode(ARGV[2])) do
  local key = prefix .. 'route:' .. new.key
  local old = call('GET', key)
  if old and not (new.replaces and string.find(old, '"' .. new.replaces .. '"', 1, true)) then
    -- A repeat writes too: a restarted Redis may be answering from data that it never synced.
    call('SET', key, old, 'KEEPTTL')
    routes[i] = old
  elseif new.route then
    if new.keepMs then call('SET', key, new.route, 'PX', new.keepMs) else call('SET', key, new.route) end
    if new.worker then
      local routed = prefix .. 'routed:' .. new.agent
      if new.made then call('ZADD', prefix .. 'workers:' .. new.agent, now, new.worker) end
      call('ZADD', routed, now, new.worker .. ' ' .. new.key)
      call('ZREMRANGEBYRANK', routed, 0, -MOST_ON_THEIR_WAY - 1)
      call('HINCRBY', prefix .. 'rounds', new.agent, 1)
    end
    routes[i] = 1
  else
    routes[i] = 0
  end
end
return routes
