# Two jobs, as a Rack application and for scripts. helpers/jobs.py has their chains.
require "zlib"
require ENV["BOUNCE"]

DATA_TO_SUM = ((0..255).map(&:chr).join * 4096).freeze

def crc_inner = Zlib.crc32(DATA_TO_SUM)
def crc_outer = bounce { crc_inner }
def adler_inner = Zlib.adler32(DATA_TO_SUM)
def adler_outer = bounce { adler_inner }
def cpu_time = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID)

def work(seconds)
  finish = cpu_time + seconds
  (crc_outer; adler_outer) while cpu_time < finish
end

APPLICATION = lambda do |environment|
  5.times { environment["PATH_INFO"] == "/crc" ? crc_outer : adler_outer }
  [200, { "content-length" => "2" }, ["ok"]]
end
