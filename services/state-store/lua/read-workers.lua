-- KEYS[1] is the prefix of one tenant's agents. ARGV: a skill's digest, the agents that may be chosen (or '*'), a random number.
-- Gives whether any agent has the skill, and the workers of those that may be chosen. It reads workers in their own
-- partitions, at one moment, so that a task counts once as it moves from `routed` into a journal.
local MOST_AGENTS, MOST_WORKERS, ON_THEIR_WAY_MS = 16, 64, 30000
local agents, call = KEYS[1], redis.call

local function enter(name)
  local itsPrefix, address, key = string.match(name, '^(%S+) (%S+) ?(%S*)$')
  enterPartition(itsPrefix)
  return address, key
end

-- Of many, those that were chosen last, which may be awake, and first, which are most likely free.
local function someMade(key, count)
  if count <= MOST_WORKERS then return call('ZRANGE', key, 0, -1) end
  local names = call('ZRANGE', key, 0, MOST_WORKERS / 2 - 1)
  for _, name in ipairs(call('ZRANGE', key, -MOST_WORKERS / 2, -1)) do names[#names + 1] = name end
  return names
end

local function hasLanded(address, key, routedAt)
  if call('HEXISTS', tasksKey(address), key) == 1 then return true end
  -- An archive has taken the keys with it.
  local meta = metaOf(address)
  return meta.archived and tonumber(meta.updated) >= routedAt
end

local function readStaff(agent)
  local staffing = cjson.decode(call('HGET', agents .. 'staffing', agent))
  local workers, seen, deleted, landed, coming = {}, {}, {}, {}, {}
  local routed = call('ZRANGE', agents .. 'routed:' .. agent, nowMs() - ON_THEIR_WAY_MS, '+inf', 'BYSCORE', 'WITHSCORES')
  for i = 1, #routed, 2 do
    local task = routed[i]
    local address, key = enter(task)
    if hasLanded(address, key, tonumber(routed[i + 1])) then landed[#landed + 1] = task
    else coming[address] = (coming[address] or 0) + 1 end
  end
  local count = call('ZCARD', agents .. 'workers:' .. agent)
  local function add(name, made)
    if seen[name] then return end
    seen[name] = true
    local address = enter(name)
    local meta = metaOf(address)
    -- Its id was random, so this is another session under the id of a deleted worker, or none.
    if made == 1 and (tonumber(meta.origin) or 0) > 0 then deleted[#deleted + 1] = name return end
    -- Workers that are not read count as sound, so a large staff must not keep its faulty ones.
    if made == 1 and meta.fault and count >= MOST_WORKERS then deleted[#deleted + 1] = name return end
    local status = meta.fault and 'faulty' or meta.holder and 'awake' or meta.archived and 'archived' or 'hibernated'
    local load = (coming[address] or 0) + (tonumber(meta.unfinished) or 0)
    workers[#workers + 1] = { address, made, status, load, tonumber(meta.updated) or 0, tonumber(meta.head) or 0 }
  end

  local named = staffing.named
  for i = 1, math.min(#named, MOST_WORKERS) do add(named[(ARGV[3] + i) % #named + 1], 0) end
  local made = someMade(agents .. 'workers:' .. agent, count)
  for _, name in ipairs(made) do add(name, 1) end
  return { agent, tonumber(call('HGET', agents .. 'rounds', agent)) or 0, staffing.max, count - #made, workers, deleted, landed }
end

local all, staffs = call('ZRANGE', agents .. 'skill:' .. ARGV[1], 0, -1), {}
for _, agent in ipairs(all) do
  if #staffs < MOST_AGENTS and (ARGV[2] == '*' or string.find(' ' .. ARGV[2] .. ' ', ' ' .. agent .. ' ', 1, true)) then
    staffs[#staffs + 1] = readStaff(agent)
  end
end
return { #all, staffs }
