-- A window is what counts against one allowance: a total, and the slices in which it lapses. The
-- slices stay text, of which only the ends are read, so a full window costs little more than a new one.

local SLICES = 64
-- Above every count, and low enough that the total is exact.
local FULL_SLICE = 1e14

-- When the slice that has a charge made at this time lapses.
local function lapse_of(length, from)
  local width = max(floor(length / SLICES), 1)
  return math.ceil((from + length) / width) * width
end

local function last_lapse(window) return tonumber(window.slices:sub(-40):match(',(%d+):%d+$')) or 0 end

-- Gives the windows by name, without what has lapsed.
local function read_windows(text)
  local windows = {}
  if text == '' then return windows end
  for name, length, total, slices in text:gmatch(' (%a(%d+))=(%d+)(%S*)') do
    local start = 1
    total = total + 0
    while true do
      local _, last, lapse, amount = slices:find('^,(%d+):(%d+)', start)
      if not last or lapse + 0 > now then break end
      start, total = last + 1, total - amount
    end
    windows[name] = { length = length + 0, total = total, slices = slices:sub(start), unwritten = 0 }
  end
  return windows
end

local function window_for(windows, allowance)
  local window = windows[allowance.name]
  if not window then
    window = { length = allowance.length, total = 0, slices = '', unwritten = 0 }
    windows[allowance.name] = window
  end
  return window
end

-- Adds to one slice, or with an amount below 0 takes from it.
local function change_slice(window, lapse, amount)
  local slices, mark, old = window.slices, (',%d:'):format(lapse), 0
  local first, last = slices:find(mark, 1, true)
  if first then
    local digits = slices:match('^%d+', last + 1)
    old, last = digits + 0, last + #digits
  elseif lapse > last_lapse(window) then
    first, last = #slices + 1, #slices
  else
    for at, later in slices:gmatch('(),(%d+)') do
      if later + 0 > lapse then
        first, last = at, at - 1
        break
      end
    end
  end
  if lapse <= now or old == FULL_SLICE then return end
  local new = min(max(old + amount, 0), FULL_SLICE)
  local text = new > 0 and ('%s%d'):format(mark, new) or ''
  window.slices = slices:sub(1, first - 1) .. text .. slices:sub(last + 1)
  window.total = window.total + new - old
end

-- All of a request's charges go into one slice, so they are added up before it is written.
local function write_charges(window)
  local amount = window.unwritten
  if amount == 0 then return end
  window.unwritten = 0
  change_slice(window, lapse_of(window.length, batch.counts_from), amount)
end

local function charge(windows, allowances, calls, cost)
  for index = 1, #allowances do
    local allowance = allowances[index]
    local window = window_for(windows, allowance)
    window.unwritten = window.unwritten + (allowance.is_rate and calls or cost)
  end
end

local function refund(windows, allowances, counts_from, calls, cost)
  for _, allowance in ipairs(allowances) do
    local amount = allowance.is_rate and calls or cost
    if amount > 0 then
      local window = window_for(windows, allowance)
      write_charges(window)
      change_slice(window, lapse_of(window.length, counts_from), -amount)
    end
  end
end

-- Gives nil if `amount` fits after what is `reserved` for others, or has the window to itself.
-- Otherwise gives how long it is until it would fit without them.
local function wait_for_room(window, count, amount, reserved)
  local used = window.total + window.unwritten
  if amount == 0 or used + reserved == 0 or used + reserved + amount <= count then return nil end
  if used == 0 or used + amount <= count then return 0 end
  write_charges(window)
  for lapse, part in window.slices:gmatch('(%d+):(%d+)') do
    used = used - part
    if used <= 0 or used + amount <= count then return lapse - now end
  end
  return last_lapse(window) - now
end

-- Also gives when the last charge lapses.
local function windows_text(windows)
  if not next(windows) then return '', 0 end
  local words, ends = {}, 0
  for name, window in pairs(windows) do
    write_charges(window)
    if window.total > 0 then
      words[#words + 1] = (' %s=%d'):format(name, window.total) .. window.slices
      ends = max(ends, last_lapse(window))
    end
  end
  table.sort(words)
  return table.concat(words), ends
end

