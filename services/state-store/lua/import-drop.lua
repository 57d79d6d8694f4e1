-- ARGV: address, the start of the staged keys. Removes what a try at an import has staged.
local staged = prefix .. ARGV[2]
redis.call('UNLINK', staged .. 'journal', staged .. 'tasks', staged .. 'blobs', staged .. 'outbox', staged .. 'loose')
