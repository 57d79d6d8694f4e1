-- KEYS[1] is the prefix of one tenant's agents.
-- ARGV: name, version, the version as JSON (empty to leave the current one), the time of the deploy that this is based on,
-- the history, the agent's workers as JSON, its skills' digests.
-- Gives the time of the deploy, which rises with each one whatever the clock does; nil if another has come between; or 'collected'.
local name, version = ARGV[1], ARGV[2]
local times = prefix .. 'deployed'
local at = tonumber(redis.call('HGET', times, name)) or 0
if at ~= tonumber(ARGV[4]) then return false end

if ARGV[3] ~= '' then
  local isStored = redis.call('HEXISTS', prefix .. 'versions', version) == 1 or redis.call('ZSCORE', prefix .. 'unused', version)
  if not isStored then return 'collected' end
  at = math.max(nowMs(), at + 1)
  local record = at .. ' ' .. ARGV[3]
  redis.call('HSET', prefix .. 'versions', version, record)
  redis.call('ZREM', prefix .. 'unused', version)
  redis.call('ZADD', prefix .. 'names', 0, name)
  redis.call('HSET', times, name, at)
  redis.call('HSET', prefix .. 'current', name, record)
end
redis.call('HSET', prefix .. 'history', name, ARGV[5])

for skill in string.gmatch(redis.call('HGET', prefix .. 'skills', name) or '', '%S+') do
  redis.call('ZREM', prefix .. 'skill:' .. skill, name)
end
for skill in string.gmatch(ARGV[7], '%S+') do redis.call('ZADD', prefix .. 'skill:' .. skill, 0, name) end
redis.call('HSET', prefix .. 'skills', name, ARGV[7])
redis.call('HSET', prefix .. 'staffing', name, ARGV[6])
return at
