# usage: classes.rb [SECONDS]. Spins at the end of a chain of every sort of method, and without an
# argument prints that chain.
module Shop
  module Audited
    def total = super
  end

  module Priced
    def price = Shop::Tax.rate
  end

  module Tax
    module_function

    def rate = Größe.new.call
  end

  class Base
    def inherited_sum = price
  end

  class Cart < Base
    include Priced
    prepend Audited
    @a, @b, @c = 1, 2, 3
    def self.create = build

    class << self
      def build = new.total
    end

    def total
      "a" =~ /a/ # puts $~ in the slot that held the method
      [1].each_slice(1) do
        catch do
          inherited_sum
        end
      end
    end
  end
end

class Größe
  def call = Render.new.call
end

class Render
  def call = First.new.shared
end

# One iseq is a method of two classes.
First, Second = Array.new(2) { Class.new }
[First, Second].each do |each|
  each.class_eval do
    def shared = instance_of?(First) ? Second.new.shared : Escaped.new.block.call
  end
end

class Escaped
  def block = proc { Defined.new.made }
end

class Defined
  define_method(:made) { NAMELESS[0].new.nameless }
end

NAMELESS = [Class.new { def nameless = NAMELESS[1].new.inner }]
NAMELESS << Module.new.const_set(:Inner, Class.new { def inner = ONE.own })
ONE = Object.new
def ONE.own = _show_html_erb___1234567890123456789_5678
def _show_html_erb___1234567890123456789_5678 = spin

def spin
  return puts(caller_locations(1).reverse.map(&:label)) unless ARGV[0]

  stop = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) + ARGV[0].to_f
  count = 0
  count += 1 while count % 100_000 != 0 || Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) < stop
  sleep 0.2 # so that the last samples are named
end

Shop::Cart.create
