-- ARGV: user, the most users online.
return touch(ARGV[1], tonumber(ARGV[2])) or answer(string.format('%.0f', now))
