-- Judges each call against every limit, as one pool would, and grants it all or nothing.

-- batch.rs reads these.
local GRANTED, KEY_FULL, FULL, FLEET_FULL, RECOVERING, SHED, PAUSED, KEY_RATE_LIMITED, RATE_LIMITED =
  0, 1, 2, 3, 4, 5, 6, 7, 8

-- How soon a replica asks again if no hint comes: for the pool, for a key, and at the latest.
local POOL_POLL, KEY_POLL, LONGEST_POLL = 100, 1000, 5000
-- Whoever asks calls on those ahead, so in a key's long line each may ask less often.
local POLL_PER_PLACE = 200

local function longer(a, b) return a and b and max(a, b) or a or b end

-- Gives false if every allowance has room, and otherwise how long the call must wait.
local function wait_for_allowances(windows, allowances, count_of, asked, calls, cost)
  local wait = false
  for index = 1, #allowances do
    local allowance = allowances[index]
    local is_rate = allowance.is_rate
    local its_wait = wait_for_room(window_for(windows, allowance), count_of(allowance, asked),
      is_rate and 1 or asked.cost, is_rate and calls or cost)
    if its_wait then wait = longer(wait, its_wait) end
  end
  return wait
end

local function whole_count(allowance) return allowance.count end
local function count_to_shed(allowance) return outside_headroom(allowance.count) end
local function key_count(allowance, asked) return allowance.is_rate and asked.key_rate or asked.key_budget end

-- These two are filled in afresh for each call, since new tables would cost more than judging it.
local all, own = {}, {}

-- Finds what stops a call in the pool as a whole, after the weight, calls and cost ahead of it.
local function find_pool_obstacles(pool, asked, weight, calls, cost)
  local in_use, windows = pool.others_held + pool.turn.held + weight, pool.windows
  local may_be_shed = asked.priority < PRIORITY_ZERO and batch.headroom_percent > 0
  all.is_full = in_use + asked.weight > pool.cap
  all.is_held_back = in_use + asked.weight > pool.usable
  all.is_shed = may_be_shed and in_use > 0 and in_use + asked.weight > outside_headroom(pool.cap)
  all.wait = wait_for_allowances(windows, batch.allowances, whole_count, asked, calls, cost)
  all.shed_wait = may_be_shed
    and wait_for_allowances(windows, batch.allowances, count_to_shed, asked, calls, cost)
  all.others_have_part = pool.others_held + weight > 0
end

-- No call can be judged against an allowance until every replica has reported its charges.
local function lacks_charges(books) return books.whole == 0 and #batch.allowances > 0 end

local function is_over_share(books, pool, key, asked)
  local held = held_by_all(key)
  return held > 0 and key.hash ~= NO_KEY
    and pool.others_held + pool.turn.held + asked.weight > outside_headroom(pool.cap)
    and held + asked.weight > floor(pool.cap / (books.holding + 1))
end

local function find_key_obstacles(books, pool, key, asked)
  local weight, calls, cost = reserved_in(key.turn, asked.priority)
  local wait = wait_for_allowances(key.windows, batch.key_allowances, key_count, asked, calls, cost)
  local is_governed = asked.key_max < UNLIMITED or batch.fair_keys or #batch.key_allowances > 0
  own.is_full = held_by_all(key) + weight + asked.weight > asked.key_max
  own.is_over_share = batch.fair_keys and is_over_share(books, pool, key, asked)
  own.is_unknown = is_governed and books.whole == 0
  own.wait = key.paused_until > now and longer(wait, key.paused_until - now) or wait
end

-- Gives nil if nothing stops the call. The order of the reasons is that of a pool.
local function judge(books, pool, key, asked)
  carry_seniority(pool.turn, key.turn)
  find_key_obstacles(books, pool, key, asked)
  local is_by_key = own.is_full or own.is_over_share or own.wait
  if not is_by_key then carry_seniority(key.turn, pool.turn) end
  -- Behind a call that the pool stops, only the key can make a difference.
  if pool.stopped and not (is_by_key or own.is_unknown) then return pool.stopped end
  find_pool_obstacles(pool, asked, reserved_in(pool.turn, asked.priority))
  local pause = books.paused_until > now and books.paused_until - now or nil
  local is_unknown = not pool.may_grow or lacks_charges(books)
  local timed = pause and PAUSED or own.wait and KEY_RATE_LIMITED or all.wait and RATE_LIMITED
  -- A call that may queue is refused only if its wait is too short, whatever else it lacks.
  local reason = batch.queues and timed
    or own.is_full and KEY_FULL
    or all.is_full and (all.others_have_part and FLEET_FULL or FULL)
    or (all.is_held_back or is_unknown or own.is_unknown) and RECOVERING
    or own.is_over_share and KEY_FULL
    or all.is_shed and SHED
    or timed
    or all.shed_wait and SHED
  if not reason then return nil end

  local pool_wait = longer(pause, longer(all.wait, all.shed_wait)) or 0
  local verdict = {
    reason = reason, retry_after = max(pool_wait, own.wait or 0),
    by_key = is_by_key or (own.is_unknown and not is_unknown and pool.usable > 0),
  }
  if verdict.by_key then
    verdict.wait, verdict.lacks_allowance = own.wait or 0, own.wait
    -- Any other key's release can raise a share, and sends no hint.
    local poll = own.is_over_share and POOL_POLL or max(KEY_POLL, #key.turn.line * POLL_PER_PLACE)
    verdict.ask_in = min(verdict.wait > 0 and verdict.wait or poll, LONGEST_POLL)
  else
    verdict.wait, verdict.ask_in = pool_wait, pool_wait > 0 and min(pool_wait, POOL_POLL) or POOL_POLL
    verdict.lacks_allowance = all.wait or all.shed_wait
    verdict.lacks_permits = pool.may_grow and (all.is_held_back or all.is_shed) and pool_wait == 0
  end
  return verdict
end

local function grant_call(books, pool, key, asked)
  count_holding(books, key, key.turn.held + asked.weight)
  note_grant(key.turn, asked.weight)
  note_grant(pool.turn, asked.weight)
  changes.charge(books, pool, key, 1, asked.cost)
end

-- In a pool with a queue, a call that waits holds up the later ones: those of its key, or else all.
local function decide_call(books, pool, key, asked)
  local verdict = key.stopped or judge(books, pool, key, asked)
  if verdict and verdict.by_key then
    if batch.queues then
      key.stopped = verdict
      wait_in(key.turn, asked, verdict, verdict.ask_in)
    end
    return verdict
  end
  verdict = pool.stopped or verdict
  if not verdict then return grant_call(books, pool, key, asked) end
  verdict.lingers = not batch.queues and verdict.lacks_permits and pool.caps_may_yield
  if (batch.queues or verdict.lingers) and pool.may_grow then
    wait_in(pool.turn, asked, verdict, 0)
    pool.lacks_permits = pool.lacks_permits or verdict.lacks_permits
  end
  if batch.queues then pool.stopped = verdict end
  return verdict
end

local function read_terms(text)
  local weight, cost, priority, key_max, key_rate, key_budget =
    text:match('^(%d+):(%d+):(%d+):(%d+):(%d+):(%d+)$')
  return {
    weight = weight + 0, cost = cost + 0, priority = priority + 0,
    key_max = key_max + 0, key_rate = key_rate + 0, key_budget = key_budget + 0,
  }
end

-- Adds to `answer` one number for a grant and four for a denial, as far as the replica has room.
local function judge_calls(books, pool, keys, answer)
  local terms, length = {}, #answer
  for position, text in batch.calls:gmatch(' (%d+):([^ ]+)') do
    local asked = terms[text] or read_terms(text)
    terms[text] = asked
    local granted = pool.turn.granted
    if granted > 0 and granted + asked.weight > batch.room then return end
    local verdict = decide_call(books, pool, keys[position + 0], asked)
    length = length + 1
    answer[length] = verdict and verdict.reason or GRANTED
    if verdict then
      answer[length + 1] = verdict.lingers and 2 or bit(verdict.by_key)
      answer[length + 2], answer[length + 3], length = verdict.retry_after, verdict.ask_in, length + 3
    end
  end
end

