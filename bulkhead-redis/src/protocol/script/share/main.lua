-- Enters one replica's changes, and judges its calls.

-- What follows the ledger's part of the answer. It stays empty while a cluster moves the slot.
local added, books = {}, nil

local function serve_batch(ledger, mine, claim, hinted, may_refuse)
  local keys = enter_counts(books, may_refuse)
  if not keys then return nil end
  local pool = open_pool(books, ledger, mine, claim)
  local has_resumed = batch.resumes ~= books.resumes
  enter_changes(books, pool, keys)
  -- Nothing has been written yet.
  if books.is_damaged then return nil end
  local paused_for = max(books.paused_until - now, 0)
  added = {
    books.stamp, batch.slot, batch.counts_from, books.resumes, bit(has_resumed), paused_for, 0, crowd,
  }
  judge_calls(books, pool, keys, added)
  close_pool(books, pool, claim, hinted)
  return pool.turn.granted
end

local function decide(ledger, mine, claim, hinted)
  if not books_key then return 0, 0 end
  fail_if_full()
  local problem
  books, problem = open_books(ledger)
  if not books then return nil, problem end

  local slot, is_in_books, had_reported = enrol_in_books(books)
  books.ids = ids_by_slot(books)
  check_whole(books, ledger)
  -- A report has just been noted as made, and a replica that leaves will not ask again.
  local may_refuse = had_reported and request.stays
  local granted = is_in_books and serve_batch(ledger, mine, claim, hinted, may_refuse)
  if books.is_damaged then
    books, open_keys, keys_by_hash = begin_books(ledger, books.stamp), {}, {}
    slot, books.ids = enrol_in_books(books), ids_by_slot(books)
  end
  if not granted then batch.slot, added = slot, { books.stamp, slot, 0, books.resumes, 0, 0, 0, 0 } end

  added[7] = bit(tidy(books))
  for index = 1, #open_keys do save_key(books, open_keys[index]) end
  save_books(books, ledger)
  if books.has_news then call('PUBLISH', ledger_key, 'ask') end
  -- To its replica, books that are not whole are a recovery like the ledger's.
  claim.is_recovering = books.whole == 0 and ledger.quiet == 0
  return granted or 0, 0
end

local reply, refusal = answer(decide)
if not reply then return redis.error_reply(refusal) end
local length = #reply
for index = 1, #added do reply[length + index] = added[index] end
return reply
