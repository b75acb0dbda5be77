-- Enters what has happened on the asking replica since its last request.

-- A request of so few keys is served however crowded they are. portion.rs never sends more at its least.
local FEW_KEYS = 6

-- Gives the keys, which changes and calls name by their position. If it `may_refuse` and they are too
-- crowded for one script, it gives nil and has changed nothing.
local function enter_counts(books, may_refuse)
  local keys, holding = {}, books.holding
  for hash, held in batch.keys:gmatch(' ([^:]+):(%d*)') do
    if may_refuse and crowd > MOST_CROWD * 2 and #keys >= FEW_KEYS then
      books.holding, open_keys, keys_by_hash = holding, {}, {}
      return nil
    end
    local key = open_key(books, hash)
    local turn = key.turn
    keys[#keys + 1] = key
    held = tonumber(held) or turn.held
    count_holding(books, key, held)
    turn.held, turn.has_eased = held, held < turn.held
  end
  return keys
end

local changes = {}

function changes.charge(_, pool, key, calls, cost)
  charge(pool.windows, batch.allowances, calls, cost)
  charge(key.windows, batch.key_allowances, calls, cost)
end

-- The charge may be in this same request, and a time of 0 says that it is.
function changes.refund(_, pool, key, calls, cost, counts_from)
  counts_from = counts_from > 0 and min(counts_from, batch.counts_from) or batch.counts_from
  refund(pool.windows, batch.allowances, counts_from, calls, cost)
  refund(key.windows, batch.key_allowances, counts_from, calls, cost)
  pool.turn.was_refunded, key.turn.was_refunded = true, true
end

-- Enters again a slice that lost books had.
function changes.restore(_, pool, key, is_rate, length, amount, lapses_in)
  local name = ('%s%d'):format(is_rate == 1 and 'r' or 'b', length)
  local window = window_for((key or pool).windows, { name = name, length = length })
  change_slice(window, lapse_of(length, now + 1 + lapses_in - length), amount)
end

function changes.pause(books, _, key, duration)
  books.has_news = books.has_news or (not key and books.paused_until <= now)
  local paused = key or books
  paused.paused_until = max(paused.paused_until, now + 1 + duration)
end

function changes.resume(books)
  books.paused_until, books.resumes, books.has_news = 0, books.resumes + 1, true
  for _, key in ipairs(open_keys) do key.paused_until = 0 end
end

local function enter_changes(books, pool, keys)
  for name, position, rest in batch.changes:gmatch('(%a+):(%d+)(%S*)') do
    changes[name](books, pool, keys[position + 0], numbers(rest))
  end
end

