-- ARGV: address. Gives the position at which the session began, or will begin.
local origin, hasBegun = originOf(ARGV[1])
-- Its caller is about to store packs, and the session may never come to exist.
if not hasBegun then queueLateErasure(ARGV[1], origin) end
return origin
