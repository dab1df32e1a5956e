module shop.cart;

__gshared int sink;

struct Cart {
    pragma(inline, true) void put(int count) { sink = sink * 3 + count; }
}

pragma(inline, false) void fill(int count)
{
    Cart cart;
    cart.put(count);
}
