# Goes through the steps of test_lifetimes.py, and tells of each with a file.
def spin(seconds)
  finish = Time.now + seconds
  100_000.times {} while Time.now < finish
end

def await(name)
  spin(0.05) until File.exist?(name)
end

spin(3)
File.write("ready", "")
await("stopped")
# So many events that the stopped recorder loses some.
File.open("/proc/self/comm", "w") { |file| 60_000.times { file.syswrite("ruby") } }
File.write("flooded", "")
await("continued")
File.write("/proc/self/comm", "ruby")
spin(1)
Process.wait(fork { exit! })
spin(1)
File.write("forked", "")
await("deleted")
spin(8)
