-- KEYS[1] is the prefix of one tenant's agents. ARGV: version, when its grace began, its agent (empty if it has none).
-- Forgets it and gives 1, unless a deploy has touched it since. The same bundle cannot be stored until its object is gone,
-- or for longer than a removal takes.
local REMOVAL_MS = 5 * 60000
local version, agent = ARGV[1], ARGV[3]
if redis.call('ZSCORE', prefix .. 'unused', version) ~= ARGV[2] then return 0 end
if agent == '' and redis.call('HEXISTS', prefix .. 'versions', version) == 1 then return 0 end
for _, hash in ipairs({ 'current', 'history' }) do
  if string.find(redis.call('HGET', prefix .. hash, agent) or '', version, 1, true) then return 0 end
end
if not redis.call('SET', prefix .. 'removing:' .. version, 1, 'NX', 'PX', REMOVAL_MS) then return 0 end
redis.call('HDEL', prefix .. 'versions', version)
redis.call('HDEL', prefix .. 'needed', version)
redis.call('ZREM', prefix .. 'unused', version)
return 1
