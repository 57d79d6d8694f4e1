-- ARGV: address, whether to add the image. For an archived session that is the place of its archive.
local meta = metaOf(ARGV[1])
local info = infoIn(meta)
return info and { info, ARGV[2] == '1' and (meta.archived and placeOf(meta) or readImage(ARGV[1], meta)) }
