# Watches the clock, 30 calls deep, and prints the ns that it has lost in each second.
SHORTEST_GAP_NS = 3000
$stdout.sync = true

def watch
  lost = 0
  last = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)
  finish = last + 10**9
  while last < finish
    now = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)
    lost += now - last if now - last > SHORTEST_GAP_NS
    last = now
  end
  lost
end

def descend(depth) = depth.zero? ? watch : [depth - 1].sum { |less| descend(less) }

loop { puts descend(30) }
