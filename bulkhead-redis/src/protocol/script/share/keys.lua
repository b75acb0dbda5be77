-- What each key holds, has been charged and waits for. Keys are read as they are needed, and written
-- together at the end.

local TIDY_INTERVAL = 250
-- A request with keys of its own looks at that many fewer.
local MOST_TIDIED, LEAST_TIDIED = 96, 16
-- The crowd counts the holders of the open keys, and this much for each place in their lines, which
-- takes that much longer to read and write. portion.rs keeps it to about `MOST_CROWD`.
local CROWD_OF_PLACE, MOST_CROWD = 10, 2000

local open_keys, keys_by_hash, crowd = {}, {}, 0

-- Formatting is slow, and most keys of a request have the same few numbers.
local known_digits = {}
local function digits(number)
  local text = known_digits[number] or ('%d'):format(number)
  known_digits[number] = text
  return text
end

local function open_key_text(books, hash, bucket, text)
  local holders, line, paused_until, windows = '', '', 0, ''
  local ids, others_held, mine, has_gone = books.ids, 0, 0, false
  if text then
    local pause, resumes
    holders, line, pause, resumes, windows = text:match('^%d+|([^|]*)|([^|]*)|(%d+) (%d+)|(.*)$')
    -- A resume ends the pauses of all keys, without visiting them.
    if pause ~= '0' and resumes + 0 == books.resumes then paused_until = pause + 0 end
    for slot, held in holders:gmatch('(%d+):(%d+)') do
      local id = ids[slot]
      if id == request.id then
        mine = held + 0
      elseif id then
        others_held = others_held + held
      else
        has_gone = true
      end
      crowd = crowd + 1
    end
    if has_gone and others_held + mine == 0 then books.holding = books.holding - 1 end
  end
  local key = {
    hash = hash, bucket = bucket, stored = text, others_held = others_held, holders = holders,
    turn = begin_turn(line, mine), windows = read_windows(windows), paused_until = paused_until,
  }
  crowd = crowd + #key.turn.line * CROWD_OF_PLACE
  open_keys[#open_keys + 1], keys_by_hash[hash] = key, key
  return key
end

local function open_key(books, hash)
  local bucket = bucket_key(tonumber(hash:sub(1, 2), 16) % BUCKETS)
  local stored = call('HMGET', bucket, 'stamp', hash)
  if stored[1] ~= digits(books.stamp) then books.is_damaged = true end
  return open_key_text(books, hash, bucket, stored[2])
end

local function held_by_all(key) return key.others_held + key.turn.held end

-- Must come before the asking replica's count for this key changes to `held`.
local function count_holding(books, key, held)
  books.holding = books.holding + bit(key.others_held + held > 0) - bit(held_by_all(key) > 0)
end

-- Leaves out the replicas that are gone.
local function holders_text(books, key)
  local others = key.others_held == 0 and '' or key.holders:gsub(' (%d+):%d+', function(slot)
    local id = books.ids[slot]
    if not id or id == request.id then return '' end
  end)
  local held = key.turn.held
  return held > 0 and others .. ' ' .. digits(batch.slot) .. ':' .. digits(held) or others
end

local function save_key(books, key)
  local turn = key.turn
  if #turn.line > 0 or turn.place then
    local function fits(place, reserved) return held_by_all(key) + reserved + place.weight <= place.limit end
    end_turn(turn, fits, function(place)
      local id = books.ids[place.slot]
      if id then call('PUBLISH', ledger_key .. ':' .. id, 'key ' .. key.hash) end
    end)
  end
  local line, line_ends = line_text(turn.line)
  local windows, windows_end = windows_text(key.windows)
  local ends = max(line_ends, windows_end, key.paused_until)
  if held_by_all(key) == 0 and ends <= now then
    if key.stored then call('HDEL', key.bucket, key.hash) end
    return
  end
  books.keys_end = max(books.keys_end or 0, ends)
  local text = digits(ends) .. '|' .. holders_text(books, key) .. '|' .. line
    .. '|' .. digits(key.paused_until) .. ' ' .. digits(books.resumes) .. '|' .. windows
  if text ~= key.stored then call('HSET', key.bucket, key.hash, text) end
end

local function is_untidy(books, text)
  local ends, holders = text:match('^(%d+)|([^|]*)')
  for slot in holders:gmatch(' (%d+)') do
    if not books.ids[slot] then return true end
  end
  return holders == '' and ends + 0 <= now
end

-- Looks at a few keys, and opens those that have lapsed or that count a replica which is gone. Saving
-- them does the rest. Gives whether there seem to be many more.
local function tidy(books)
  if now < books.tidy_at and books.tidy_at <= now + TIDY_INTERVAL then return false end
  review_replicas(books)
  local seen, found, most = 0, 0, max(MOST_TIDIED - #open_keys, LEAST_TIDIED)
  local most_crowd = crowd + MOST_CROWD / 2
  for _ = 1, BUCKETS do
    local bucket = bucket_key(books.bucket)
    local page = call_with_right('HSCAN', bucket, books.cursor, 'COUNT', most)
    local fields = page[2]
    for index = 1, #fields, 2 do
      local hash, text = fields[index], fields[index + 1]
      -- A small hash comes whole. What is passed over is left for the next round.
      if found >= most or crowd > most_crowd then break end
      if hash ~= 'stamp' and not keys_by_hash[hash] and is_untidy(books, text) then
        open_key_text(books, hash, bucket, text)
        found = found + 1
      end
    end
    seen, books.cursor = seen + #fields / 2, page[1]
    if books.cursor == '0' then books.bucket = (books.bucket + 1) % BUCKETS end
    if seen >= most then break end
  end
  local has_more = seen >= most and found * 16 >= seen
  books.tidy_at = has_more and now or now + TIDY_INTERVAL
  return has_more
end

