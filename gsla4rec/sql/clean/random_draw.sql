-- One row per session: a number in [0, 1] that depends on its id and the seed alone.
SELECT md5_number_lower($seed || ':' || session) / 2 ** 64 AS draw
FROM sessions
