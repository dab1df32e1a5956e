def ruby_inner
  $stdout.syswrite("ready\n")
  count = 0
  count = (count + 1) & 0xffff while true
end

def ruby_outer
  ruby_inner
end

ruby_outer
