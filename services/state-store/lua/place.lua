-- ARGV: address. Gives the place of its archive, whether the session is all there, and the mover that may be adding to it.
local meta = metaOf(ARGV[1])
return { placeOf(meta), meta.archived or false, meta.mover or false }
