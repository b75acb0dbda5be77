-- The books: all that a shared pool stores beside the ledger. format.md describes every word.
--
-- They may be lost with the ledger or alone. Either way they begin again, each replica reports what
-- it holds and has been charged, and they are `whole` once all have.

local BOOKS_FORMAT = 1
local BUCKETS = 32
-- A hash is freed in one go, so the buckets expire this far apart.
local EXPIRY_STEP = 50

local books_key = KEYS[4]

local function bucket_key(index) return KEYS[5 + index] end

local function is_sharer(id) return id:sub(1, 9) == '000000021' end

local function begin_books(ledger, old_stamp)
  call_with_right('UNLINK', unpack(KEYS, 4))
  local stamp = max(micros, old_stamp + 1)
  for index = 0, BUCKETS - 1 do
    call('HSET', bucket_key(index), 'stamp', ('%d'):format(stamp))
    expire(bucket_key(index), LEASE)
  end
  return {
    epoch = ledger.epoch, stamp = stamp, slots = 0, whole = 0, has_caps = 0, holding = 0,
    paused_until = 0, resumes = 0, tidy_at = 0, bucket = 0, cursor = '0', expires_at = 0,
    replicas = '', line = '', windows = {},
  }
end

-- Gives the books, or nil and an error.
local function open_books(ledger)
  local stored = call('HMGET', books_key, 'books', 'replicas', 'line', 'windows')
  if not stored[1] then return begin_books(ledger, batch.stamp) end
  local format = stored[1]:match('^%d+')
  if tonumber(format) ~= BOOKS_FORMAT then
    return nil, ('FORMAT the shared pool is stored in format %s, and this release knows only format '
      .. '%d: upgrade bulkhead-redis, or use another namespace'):format(format or '?', BOOKS_FORMAT)
  end
  local server, cursor, rest = stored[1]:match('^%d+ (%S+) (%d+) (.*)$')
  local epoch, stamp, slots, whole, has_caps, holding, paused_until, resumes, tidy_at, bucket,
    expires_at = numbers(rest)
  local books = {
    epoch = ledger.epoch, stamp = stamp, slots = slots, whole = whole, has_caps = has_caps,
    holding = holding, paused_until = paused_until, resumes = resumes, tidy_at = tidy_at,
    bucket = bucket, cursor = cursor, expires_at = expires_at,
    replicas = stored[2], line = stored[3], windows = read_windows(stored[4]),
  }
  if epoch == ledger.epoch then return books end
  if ledger.lost == 1 or server ~= request.server then return begin_books(ledger, stamp) end
  -- The ledger has only expired, as when all replicas stop for a while. Their charges still count.
  books.replicas, books.line, books.whole = '', '', 0
  return books
end

local function save_books(b, ledger)
  local windows, ends = windows_text(b.windows)
  local needed = max(now + ledger.keep, ends, b.paused_until, b.keys_end or 0)
  local is_renewed = needed > b.expires_at
  if is_renewed then b.expires_at = needed + 1000 end
  call('HSET', books_key, 'replicas', b.replicas, 'line', b.line, 'windows', windows,
    'books', ('%d %s %s %d %d %d %d %d %d %d %d %d %d %d'):format(BOOKS_FORMAT, request.server,
      b.cursor, b.epoch, b.stamp, b.slots, b.whole, b.has_caps, b.holding, b.paused_until, b.resumes,
      b.tidy_at, b.bucket, b.expires_at))
  if not is_renewed then return end
  expire(books_key, b.expires_at - now)
  for index = 0, BUCKETS - 1 do
    expire(bucket_key(index), b.expires_at - now + (index + 1) * EXPIRY_STEP)
  end
end

-- A replica is known here by a short number, its slot. One that loses its slot loses with it all that
-- any key counts for it. Gives the replica's id, and where its last word is.
local function find_slot(books, slot)
  local _, last = books.replicas:find((' %d:'):format(slot), 1, true)
  if last then return books.replicas:sub(last + 1, last + 32), last + 34 end
end

-- Gives a table from a slot, as a number or as digits, to its replica's id or false. Each is looked up
-- once, since many keys may have the same holders.
local function ids_by_slot(books)
  return setmetatable({}, {
    __index = function(ids, slot)
      local id = find_slot(books, slot) or false
      ids[slot] = id
      return id
    end,
  })
end

-- Gives the asking replica's slot. If that is not the one it sent, it has all to report anew. Also
-- gives whether it is that one, and whether the replica had reported all before this request.
local function enrol_in_books(books)
  local id, flag_at = find_slot(books, batch.slot)
  if batch.stamp == books.stamp and id == request.id then
    local replicas, flag = books.replicas, ('%d'):format(bit(not batch.is_recounting))
    local old_flag = replicas:sub(flag_at, flag_at)
    if old_flag ~= flag then
      books.replicas = replicas:sub(1, flag_at - 1) .. flag .. replicas:sub(flag_at + 1)
    end
    return batch.slot, true, old_flag == '1'
  end
  local others, old_slots = books.replicas:gsub(' %d+:' .. request.id .. ':%d', '')
  if old_slots > 0 and batch.stamp ~= 0 then books.whole = 0 end
  books.slots = books.slots + 1
  -- A replica that has seen no books has been granted nothing.
  books.replicas = others .. (' %d:%s:%d'):format(books.slots, request.id, bit(batch.stamp == 0))
  return books.slots, false
end

-- Once the ledger has recovered, it has a record of every replica that may hold anything.
local function check_whole(books, ledger)
  if ledger.lost == 1 or ledger.quiet == 1 then
    books.whole = 0
  elseif books.whole == 0 then
    local function has_reported(id) return books.replicas:find(id .. ':1', 1, true) end
    for id, r in pairs(other_records(read_standing)) do
      if is_sharer(id) and r.live + r.held > 0 and not has_reported(id) then return end
    end
    books.whole = bit(has_reported(request.id))
  end
end

-- Drops the replicas whose record has expired.
local function review_replicas(books)
  local fields, on_record = call('HGETALL', ledger_key), { [request.id] = true }
  books.has_caps = 0
  for index = 1, #fields, 2 do
    local id = fields[index]
    on_record[id] = true
    if id ~= 'ledger' and not is_sharer(id) and read_standing(fields[index + 1]).live == 1 then
      books.has_caps = 1
    end
  end
  books.replicas = books.replicas:gsub(' %d+:(%x+):%d', function(id)
    return not on_record[id] and '' or nil
  end)
end

