-- The pool's total is the ledger's, which replicas that only cap the pool count in too.

-- The ledger's line has the replicas that share as well, so this looks far enough to pass them.
local CAPS_LOOKAHEAD = 64

-- They wait at priority 0.
local function add_waiting_caps(line, ledger)
  for index, id in ipairs(call('ZRANGE', line_key, '0', CAPS_LOOKAHEAD - 1)) do
    local r = not is_sharer(id) and still_waiting(ledger, id)
    if r then
      line[#line + 1] = {
        cap_id = id, slot = UNLIMITED + index, priority = PRIORITY_ZERO, held = r.held,
        since = r.since, calls = math.ceil((r.want - r.held) / r.step), weight = r.step, cost = 0,
        not_before = 0, expires = now, hinted = 0,
      }
    end
  end
end

local function open_pool(books, ledger, mine, claim)
  local turn = begin_turn(books.line, claim.holds)
  turn.has_eased = mine and claim.holds < mine.held
  if books.has_caps == 1 and ledger.short > 0 then add_waiting_caps(turn.line, ledger) end
  claim.share = floor(claim.usable / (ledger.busy + 1))
  return {
    turn = turn, windows = books.windows, cap = ledger.cap, usable = claim.usable,
    may_grow = claim.may_grow, others_held = ledger.held,
    -- They keep idle permits, and reuse their own, until someone has waited.
    caps_may_yield = ledger.idlers > 0 or (books.has_caps == 1 and claim.holds < max(claim.share, 1)),
  }
end

-- Also says in the replica's record what it lacks, which is all that those that cap can see.
local function close_pool(books, pool, claim, hinted)
  local function fits(place, ...)
    find_pool_obstacles(pool, place, ...)
    local must_wait = not place.cap_id and (all.wait or all.shed_wait or lacks_charges(books))
    return not (all.is_held_back or all.is_shed or must_wait)
  end
  end_turn(pool.turn, fits, function(place)
    hinted[#hinted + 1] = place.cap_id or books.ids[place.slot] or nil
  end)
  books.line = line_text(pool.turn.line)

  local place = pool.lacks_permits and pool.turn.place
  claim.want = pool.turn.held + (place and place.calls * place.weight or 0)
  if place then
    claim.step, claim.since, claim.goes_last = place.weight, place.since, place.priority < PRIORITY_ZERO
    request.next_weight, request.is_starving = place.weight, books.has_caps == 1 and not claim.goes_last
  end
end

