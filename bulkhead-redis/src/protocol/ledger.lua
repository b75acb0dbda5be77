-- Records one replica's counts in a cap's ledger, and answers with what it may hold.
-- format.md describes the keys and every field, and message.rs the arguments and the answer.

local FORMAT = 1
local LEASE, QUIET = 3000, 1000
-- A short replica asks every 100 ms, so one that has not for this long is gone.
local LINE_PATIENCE = 300
local LINE_LOOKAHEAD = 8

local call, min, max, floor, tonumber = redis.call, math.min, math.max, math.floor, tonumber
local ledger_key, line_key = KEYS[1], KEYS[2]
local id, server = ARGV[1], ARGV[2]
local seq, answered, seen_epoch = tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5])
local proof, limit = tonumber(ARGV[6]), tonumber(ARGV[7])
local own_keep, seen_keep = tonumber(ARGV[8]), tonumber(ARGV[9])
local owned, used, wanted = tonumber(ARGV[10]), tonumber(ARGV[11]), tonumber(ARGV[12])
local next_weight = tonumber(ARGV[13])
local is_starving, open, stays = ARGV[14] == '1', ARGV[15] == '1', ARGV[16] == '1'

local time = call('TIME')
local now = time[1] * 1000 + floor(time[2] / 1000)

local function read_record(text)
  local a, b, c, d, e, f, g, h, i, j, k =
    text:match('^(%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d) (%d) (%d)$')
  return {
    seq = a + 0, seen = b + 0, keep = c + 0, limit = d + 0, held = e + 0, want = f + 0,
    step = g + 0, since = h + 0, idle = i + 0, live = j + 0, proved = k + 0,
  }
end

local function record_text(r)
  return ('%d %d %d %d %d %d %d %d %d %d %d'):format(
    r.seq, r.seen, r.keep, r.limit, r.held, r.want, r.step, r.since, r.idle, r.live, r.proved)
end

-- Records and totals go out in one HSET, so an error midway cannot set them apart. A sweep may
-- write sooner: if it is cut short, it is still due.
local writes = {}
local function write_record(field, r)
  writes[#writes + 1] = field
  writes[#writes + 1] = record_text(r)
end

local stored = call('HMGET', ledger_key, 'ledger', id)
local mine
local last_server, epoch, quiet, lost, proven, keep, sweep_at, cap, recalled, heaviest
local held, demand, short, live, busy, idlers = 0, 0, 0, 0, 0, 0

if stored[1] then
  local format = stored[1]:match('^%d+')
  if tonumber(format) ~= FORMAT then
    return redis.error_reply(('FORMAT the cap is stored in format %s, and this release knows only '
      .. 'format %d: upgrade bulkhead-redis, or use another namespace'):format(format or '?', FORMAT))
  end
  local s, a, q, b, c, d, e, f, g, h, i, j, k, l, m, n = stored[1]:match(
    '^%d+ (%S+) (%d+) (%d) (%d) (%d+) (%d+) (%d+) (%d+) (%d) (%d+) '
    .. '(%d+) (%d+) (%d+) (%d+) (%d+) (%d+)$')
  last_server, epoch, quiet, lost, proven, keep = s, a + 0, q + 0, b + 0, c + 0, d + 0
  sweep_at, cap, recalled, heaviest = e + 0, f + 0, g + 0, h + 0
  held, demand, short, live, busy, idlers = i + 0, j + 0, k + 0, l + 0, m + 0, n + 0
  mine = stored[2] and read_record(stored[2])
end

-- A ledger that another server wrote, or that has forgotten an answer, may lack grants.
local stale = stored[1] and last_server ~= server
stale = stale or (mine and seen_epoch == epoch and mine.seq < answered)
if stale or not stored[1] then
  call('DEL', ledger_key, line_key)
  -- A user without this right fails here, before writing a key that would never expire.
  call('PEXPIRE', ledger_key, '1')
  epoch, quiet, lost = max(now, (epoch or 0) + 1), 1, stale and 1 or 0
  proven, keep = 0, keep or 0
  sweep_at, cap, recalled, heaviest = now + LEASE, limit, 0, 0
  held, demand, short, live, busy, idlers, mine = 0, 0, 0, 0, 0, 0, nil
end

-- A request that a later one overtook would hand back permits that are in use again.
if mine and mine.seq >= seq then
  return redis.error_reply('LATE a later request has already arrived')
end

local in_step = seen_epoch == epoch or seen_epoch == 0
keep = max(keep, own_keep)
if not in_step then
  lost, keep = 1, max(keep, seen_keep)
end
-- By then, every call that the lost ledger allowed has ended.
if now >= epoch + keep then lost = 0 end
-- Stored, so that a clock which is set back does not bring the quiet period back.
if now >= epoch + QUIET then quiet = 0 end

local function count(r, sign)
  held = held + sign * r.held
  demand = demand + sign * r.want
  short = short + sign * max(r.want - r.held, 0)
  live = live + sign * r.live
  idlers = idlers + sign * r.idle
  if r.want > 0 then busy = busy + sign end
end

-- A sweep reads every record, so a larger fleet waits longer for the next.
local function soonest_sweep() return now + floor(live / 10) end

if mine then
  count(mine, -1)
  if mine.limit == cap and (limit > cap or not stays) then
    sweep_at = min(sweep_at, soonest_sweep())
  end
end

-- Retires the silent, and counts the totals afresh so that none can drift.
if now >= sweep_at then
  held, demand, short, live, busy, idlers = 0, 0, 0, 0, 0, 0
  sweep_at, cap, heaviest = now + LEASE, stays and limit or math.huge, 0
  if lost == 0 then keep = own_keep end
  local fields = call('HGETALL', ledger_key)
  for index = 1, #fields, 2 do
    local field = fields[index]
    if field ~= 'ledger' and field ~= id then
      local r = read_record(fields[index + 1])
      -- After a loss, a record also remembers that its proof has been counted.
      if lost == 0 and now >= r.seen + r.keep then
        call('HDEL', ledger_key, field)
        call('ZREM', line_key, field)
      else
        if r.live == 1 and now >= r.seen + LEASE then
          r.live, r.idle, r.want = 0, 0, r.held
          call('HSET', ledger_key, field, record_text(r))
        end
        count(r, 1)
        keep = max(keep, r.keep)
        if r.live == 1 then cap = min(cap, r.limit) end
        if r.want > r.held then heaviest = max(heaviest, r.step) end
        local changes_at = r.seen + (r.live == 1 and LEASE or r.keep)
        sweep_at = min(sweep_at, lost == 1 and max(changes_at, now + QUIET) or changes_at)
      end
    end
  end
  sweep_at = max(sweep_at, soonest_sweep())
end
-- With nobody left, the next replica to come sets the cap.
if live == 0 then cap = limit elseif stays then cap = min(cap, limit) end

-- A proof counts only with this epoch echoed: one sent before the loss may have shrunk since.
local proved = mine and mine.proved or 0
if seen_epoch == epoch and proved == 0 and proof > 0 then
  proven, proved = proven + proof, 1
end

local usable = cap
if lost == 1 then
  usable = min(cap, proven)
elseif quiet == 1 then
  -- If data was lost, survivors have this long to say so.
  usable = 0
end

local holds = max(owned, used)
local want = used + wanted
if next_weight > usable or not in_step then want = min(want, holds) end
local need = max(want - holds, 0)
local step = max(used + next_weight - holds, 1)
local free = usable - held - holds
local share = floor(usable / max(busy + min(want, 1), 1))
local was_short = mine and mine.want > mine.held
local since = was_short and mine.since or now

-- Fewest held first, then longest waiting. Exact in a double until the year 2109.
local function place(holding, waiting_since) return min(holding, 1023) * 2 ^ 42 + waiting_since end

-- What no other replica is waiting for is anyone's. The rest is dealt out along the line: to this
-- replica at once, and to the others by a hint to come and ask.
local grant = min(need, free - short)
local hints = {}
local recall_ended = mine and mine.idle == 1 and idlers == 0
if short > 0 and (free > 0 or recall_ended) then
  local left, my_place = free, need > 0 and place(holds, since)
  -- A heavy call that does not fit yet holds up those behind it, so that it cannot starve.
  local function deal(holding, lacking, least)
    local portion = least <= left and min(lacking, max(least, share - holding), left) or 0
    left = portion > 0 and left - portion or 0
    return portion
  end
  for _, other in ipairs(call('ZRANGE', line_key, '0', LINE_LOOKAHEAD - 1)) do
    if left <= 0 and not recall_ended then break end
    if other ~= id then
      local text = call('HMGET', ledger_key, other)[1]
      local r = text and read_record(text)
      if r and r.want > r.held and now < r.seen + LINE_PATIENCE then
        -- A tie goes to whoever asks, or each would wait for the other.
        if my_place and my_place <= place(r.held, r.since) then
          grant, my_place = max(grant, deal(holds, need, step)), nil
        end
        if deal(r.held, r.want - r.held, r.step) > 0 or recall_ended then
          hints[#hints + 1] = other
        end
      else
        call('ZREM', line_key, other)
        if r and r.want > r.held then
          count(r, -1)
          r.want = r.held
          count(r, 1)
          write_record(other, r)
        end
      end
    end
  end
  if my_place then grant = max(grant, deal(holds, need, step)) end
end
if grant < step then grant = 0 end

local others_short, others_idle = short > 0, idlers > 0
local spare = 0
if open and in_step and grant == need and not others_short then
  -- Two thirds of the slack go out as spares, half evenly and half by demand. The rest stays here
  -- for whoever needs more.
  local replicas, slack = live + 1, max(usable - demand - want, 0)
  local part = 1 / replicas + (want + 1) / (demand + want + replicas)
  spare = max(floor(slack * part / 3), min(floor(slack / replicas), 1))
  grant = max(grant, min(want + spare - holds, free))
  spare = min(spare, holds + grant - want)
end

local allowance = owned
if in_step and free >= 0 then
  allowance = holds + grant
elseif held + holds > cap then
  -- The cap was lowered, or a call was forced.
  allowance = min(owned, max(cap - held, 0))
end

holds = holds + grant
if grant > 0 then since, step = now, 1 end
local is_short = want > holds
local record = {
  seq = seq, seen = now, keep = own_keep, limit = limit, held = holds, want = want, step = step,
  since = since, idle = allowance > want and 1 or 0, live = stays and 1 or 0, proved = proved,
}
count(record, 1)
write_record(id, record)

-- Each kind of recall goes out once in a spell of shortage, however many replicas are short.
local recall
if short == 0 then
  recalled, heaviest = 0, 0
elseif is_short then
  heaviest = max(heaviest, next_weight)
  if is_starving and holds < max(share, 1) and recalled < 2 then
    recalled, recall = 2, 'share'
  elseif others_idle and recalled < 1 then
    recalled, recall = 1, 'idle'
  end
end
-- The others' shares together must leave room for the heaviest waiter.
share = min(share, floor(max(usable - heaviest, 0) / max(busy - 1, 1)))

call('HSET', ledger_key, 'ledger', ('%d %s %d %d %d %d %d %d %d %d %d %d %d %d %d %d %d'):format(
  FORMAT, server, epoch, quiet, lost, proven, keep, sweep_at, cap, recalled, heaviest,
  held, demand, short, live, busy, idlers), unpack(writes))
call('PEXPIRE', ledger_key, ('%d'):format(keep))
if is_short then
  call('ZADD', line_key, ('%d'):format(place(holds, since)), id)
  call('PEXPIRE', line_key, ('%d'):format(LEASE))
elseif was_short then
  call('ZREM', line_key, id)
end

if recall then call('PUBLISH', ledger_key, recall) end
for _, other in ipairs(hints) do call('PUBLISH', ledger_key .. ':' .. other, 'ask') end

local settled = lost == 0 and quiet == 0
return {
  epoch, keep, settled and 1 or 0, cap, usable, allowance, spare, share,
  others_short and 1 or 0, others_idle and 1 or 0, live, held,
}
