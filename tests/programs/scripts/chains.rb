# usage: chains.rb BOUNCE (SECONDS | park) SCENARIO...; see tests/helpers/scripts.py for the marks.
require "json"
require ARGV[0]
PARKS = ARGV[1] == "park"
$stdout.sync = true

def now = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)

def tell
  frames = caller_locations(1).map { |at| [at.label, at.path, at.lineno] }
  $stdout.write JSON.generate([Thread.current.native_thread_id, frames]) + "\n"
  60
end

def park = sleep(tell)

def leaf(rounds = 100_000) # @leaf
  park if PARKS # @leaf
  i = 0 # @leaf
  while i < rounds # @leaf
    i += 1 # @leaf
  end # @leaf
end # @leaf

def größe_函数𠮷
  leaf # @größe_函数𠮷
end

class Shape
  def initialize
    @area = größe_函数𠮷 # @middle Shape#initialize
  end
end

def plain
  Shape.new # @plain
end

def deep(depth = 500)
  return leaf if depth.zero? # @bottom deep

  deep(depth - 1) # @deep
end

def alternating(depth = 50)
  return leaf if depth.zero? # @last alternating

  bounce { alternating(depth - 1) } # @alternating block in alternating
end

def numbers
  Fiber.yield(leaf) while true # @numbers
end

def doubled
  Fiber.new do
    numbers # @doubled block in doubled
  end
end

def resuming
  @source.resume while (@count = @count.to_i + 1) % 10 != 0 # @resuming
end

def litter # @litter
  kept = [] # @litter
  kept << "x" * 50 while kept.size < 20_000 # @litter
  GC.start # @litter
end # @litter

def collecting
  litter # @collecting
end

def even(name) = send(name)

def odd(name) = send(name)

def churning
  200.times do |number|
    eval("def made_#{number} = leaf(4000)", nil, "made_#{number}", 1 + number % 7)
    number.odd? ? odd("made_#{number}") : even("made_#{number}")
    Object.remove_method("made_#{number}")
  end
  GC.compact
end

def repeat(scenario)
  @source = doubled if scenario == "resuming" # before the span, as no chain has this call
  start = now
  while now < start + (PARKS ? 60 : ARGV[1].to_f) * 1e9
    send(scenario) # @repeat
  end
  start
end

def worker(scenario)
  start = repeat(scenario) # @worker
  $stdout.write JSON.generate(["threads", Thread.current.native_thread_id, start, now]) + "\n"
end

def threads(scenarios)
  scenarios.map do |name|
    Thread.new { worker(name) } # @thread block (2 levels) in threads
  end
end

def main
  threads(ARGV[3..]) if PARKS
  for scenario in ARGV[2..] # @each main
    next threads(["plain"] * 3).each(&:join) if scenario == "threads"

    start = repeat(scenario) # @main block in main
    puts JSON.generate([scenario, Process.pid, start, now])
  end
end

main # @top <main>
