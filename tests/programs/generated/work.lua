-- work.lua MODE SECONDS
local ffi = require("ffi")
ffi.cdef([[
  void qsort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));
  size_t strlen(const char *text);
]])

local function spin(n)
  local a = 1
  for i = 1, n do
    a = (a * 31 + i) % 1000003
    if i % 64 == 0 then a = a + math.floor(a / 3) + #tostring(a) end
  end
  return a
end

-- So many values live across calls that the trace spills them, above what earlier calls have left.
local names = {}
for i = 1, 60 do names[i] = "v" .. i end
local all = table.concat(names, ",")
local spill = assert(load(
  "local n = ... local " .. all .. " = " .. all:gsub("v", "0.") ..
  " for i = 1, n do " .. all:gsub("(v%d+),?", "%1 = %1 * 0.5 + i ") ..
  " if i % 50 == 0 then v1 = v1 + #tostring(v2) end end return " .. all:gsub(",", "+")))

local text = string.rep("x", 2000)
local items = ffi.new("int[64]")
local compare = ffi.cast("int (*)(const void *, const void *)", function() return spin(2000) % 3 - 1 end)
local function sort() ffi.C.qsort(items, 64, 4, compare) end
jit.off(sort)

local resume = coroutine.wrap(function()
  while true do coroutine.yield(spin(20000)) end
end)

local modes = {
  traces = function() spin(100000) end,
  off = function() spin(100000) end,
  spills = function() spill(20000) end,
  ffi = function() for _ = 1, 20000 do ffi.C.strlen(text) end end,
  callbacks = sort,
  coroutines = resume,
  -- A function that string.gsub calls runs in a second frame of the VM.
  nested = function() text:sub(1, 20):gsub(".", function() spin(5000) end) end,
  exits = function() jit.flush() spill(300) spin(3000) end,
}

if arg[1] == "off" then jit.off() end
local stop = os.clock() + tonumber(arg[2])
repeat modes[arg[1]]() until os.clock() >= stop
