-- ARGV: address, after, and optionally the most loose entries to give. Gives the head, then what `readJournal` does,
-- then the place of the archive if the next entry is there.
local meta = metaOf(ARGV[1])
local head, after = tonumber(meta.head) or 0, tonumber(ARGV[2])
if after >= head then return { head, {} } end
if meta.archived or math.max(after, tonumber(meta.origin) or 0) < (tonumber(meta.moved) or 0) then
  return { head, {}, false, placeOf(meta) }
end
return { head, readJournal(ARGV[1], after, true, tonumber(ARGV[3])) }
