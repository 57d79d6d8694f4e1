-- ARGV: address, whether to add the image.
local info = readInfo(ARGV[1])
return info and { info, ARGV[2] == '1' and readImage(ARGV[1]) }
