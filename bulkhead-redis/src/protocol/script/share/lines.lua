-- A line has a place for each replica whose calls wait, either for the pool or for one key. A call is
-- granted only what is left once those ahead of it have what they wait for.
--
-- Whoever holds fewest goes first. But permits say nothing of who has had an allowance, and a replica
-- with long calls would never get any. So one that waits for an allowance stands as if it held none.

-- Gives the others' places, and then the asking replica's, if it has one.
local function read_line(text)
  local line, mine = {}, nil
  if text == '' then return line end
  for word, slot, priority, held, since, calls, weight, cost, limit, not_before, expires, hinted in
    text:gmatch('( (%d+):(%d+):(%d+):(%d+):(%d+):(%d+):(%d+):(%d+):(%d+):(%d+):(%d))') do
    local place = {
      slot = slot + 0, priority = priority + 0, held = held + 0, since = since + 0, calls = calls + 0,
      weight = weight + 0, cost = cost + 0, limit = limit + 0, not_before = not_before + 0,
      expires = expires + 0, hinted = hinted + 0, word = word,
    }
    -- The second test is for a clock that was set back.
    if now < place.expires and place.since <= now then
      if place.slot == batch.slot then mine = place else line[#line + 1] = place end
    end
  end
  return line, mine
end

-- Also gives when the last place expires. A replica that caps has its place in the ledger instead.
local function line_text(line)
  if #line == 0 then return '', 0 end
  local words, ends = {}, 0
  for _, p in ipairs(line) do
    if not p.cap_id then
      words[#words + 1] = p.word or (' %d:%d:%d:%d:%d:%d:%d:%d:%d:%d:%d'):format(p.slot, p.priority,
        p.held, p.since, p.calls, p.weight, p.cost, p.limit, p.not_before, p.expires, p.hinted)
      ends = max(ends, p.expires)
    end
  end
  return table.concat(words), ends
end

local function goes_before(a, b)
  if a.priority ~= b.priority then return a.priority > b.priority end
  if a.held ~= b.held then return a.held < b.held end
  if a.since ~= b.since then return a.since < b.since end
  return a.slot < b.slot
end

-- A turn is a line as the asking replica finds it: what it holds, and what becomes of its place.
local function begin_turn(line_words, held)
  local line, old_place = read_line(line_words)
  -- Without a place, it comes after all who have one.
  local since = old_place and old_place.since or now + 1
  return {
    line = line, old_place = old_place, held = held, since = since, has_eased = false, granted = 0,
  }
end

-- A call may be stopped now by its key and now by the pool. If it went to the back of each line in
-- turn, it could be passed for ever.
local function carry_seniority(from, to)
  if from.since < to.since then to.since = from.since end
end

-- A replica that stood as if it held nothing does so until it is served.
local function standing(turn)
  return turn.old_place and turn.old_place.held == 0 and turn.granted or turn.held
end

-- The weight, the calls and the cost that go before a call of this priority. At an equal priority,
-- each replica goes first until it holds as much as this one.
local function reserved_in(turn, priority)
  local weight, calls, cost = 0, 0, 0
  for index = 1, #turn.line do
    local p = turn.line[index]
    local ahead = p.priority > priority and p.calls or 0
    if p.priority == priority then
      local wins_tie = p.since < turn.since or (p.since == turn.since and p.slot < batch.slot)
      ahead = min(max(math.ceil((standing(turn) + bit(wins_tie) - p.held) / p.weight), 0), p.calls)
    end
    weight, calls, cost = weight + ahead * p.weight, calls + ahead, cost + ahead * p.cost
  end
  return weight, calls, cost
end

local function note_grant(turn, weight)
  turn.held, turn.since, turn.has_eased = turn.held + weight, now + 1, turn.has_eased or turn.old_place
  turn.granted = turn.granted + weight
end

-- Takes a place for the first call that waits, or adds a later one to it. `stay` is how soon the
-- replica will ask again.
local function wait_in(turn, asked, verdict, stay)
  local place = turn.place
  if place then
    place.calls = place.calls + bit(asked.priority == place.priority)
    return
  end
  local held = verdict.lacks_allowance and 0 or turn.granted == 0 and standing(turn) or turn.held
  turn.place = {
    slot = batch.slot, priority = asked.priority, held = held, since = min(turn.since, now),
    calls = 1, weight = asked.weight, cost = asked.cost, limit = asked.key_max,
    not_before = now + verdict.wait, expires = now + stay + LINE_PATIENCE, hinted = 0,
  }
end

-- Puts the asking replica's place in the line, and calls on each other whose first call `fits` after
-- those ahead. Unless something has come free, only those ahead of the asker are called, so that no
-- two can call each other for ever.
local function end_turn(turn, fits, hint)
  local line, old, new = turn.line, turn.old_place, turn.place
  line[#line + 1] = new
  local has_shrunk = old and (not new or new.priority < old.priority or new.calls < old.calls)
  local has_eased = turn.has_eased or turn.was_refunded or has_shrunk
  if not has_eased and not new then return end
  table.sort(line, goes_before)
  local weight, cost = 0, 0
  for calls, p in ipairs(line) do
    if (p == new and not has_eased) or not fits(p, weight, calls - 1, cost) then return end
    weight, cost = weight + p.weight, cost + p.cost
    if p ~= new and p.hinted == 0 and (now >= p.not_before or turn.was_refunded) then
      p.hinted, p.expires, p.word = 1, min(p.expires, now + LINE_PATIENCE), nil
      hint(p)
    end
  end
end

