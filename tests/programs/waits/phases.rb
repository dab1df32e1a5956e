# The first four phases of phases.c.
SECONDS = ARGV[0].to_i / 1000.0
MUTEX = Mutex.new
ORDERS = Queue.new
SOURCE, SINK = IO.pipe

def now
  Process.clock_gettime(Process::CLOCK_MONOTONIC)
end

def on_cpu
  finish = now + SECONDS
  nil while now < finish
end

def asleep
  sleep SECONDS
end

def on_mutex
  ORDERS << true
  MUTEX.lock
end

def on_pipe
  ORDERS << true
  SOURCE.read(1)
end

def release_mutex
  MUTEX.unlock
end

def fill_pipe
  SINK.write("x")
end

MUTEX.lock
waiter = Thread.new do
  %i[on_cpu asleep on_mutex on_pipe].each do |phase|
    start = now
    send(phase)
    puts "#{phase} #{now - start}"
  end
end
%i[release_mutex fill_pipe].each do |answer|
  ORDERS.pop
  sleep SECONDS
  send(answer)
end
waiter.join
sleep 0.2 # a script's names are read from its process
