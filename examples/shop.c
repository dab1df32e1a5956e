/*
 * A program to profile, for docs/tutorial.md and the guides. It handles the number of orders that
 * its argument gives, and is slow on purpose. -DBINARY_SEARCH mends that, and -DPRODUCTS=300 makes
 * it worse.
 */
#include <stdio.h>
#include <stdlib.h>

#ifndef PRODUCTS
#define PRODUCTS 200
#endif

struct product {
    long code;
    long cents;
    long stock;
};

static struct product products[PRODUCTS];

__attribute__((noinline)) static struct product *find_product(long code)
{
    int i = 0;
#ifdef BINARY_SEARCH
    for (int count = PRODUCTS; count > 1; count -= count / 2)
        i += products[i + count / 2].code <= code ? count / 2 : 0;
#else
    while (products[i].code != code)
        i++;
#endif
    return &products[i];
}

static long random_code(unsigned *seed)
{
    *seed = *seed * 1664525 + 1013904223;
    return (*seed >> 8) % PRODUCTS * 7L;
}

__attribute__((noinline)) static long price_order(unsigned order)
{
    long cents = 0;
    for (int item = 0; item < 30; item++)
        cents += find_product(random_code(&order))->cents;
    return cents;
}

__attribute__((noinline)) static void update_stock(unsigned order)
{
    for (int item = 0; item < 10; item++)
        find_product(random_code(&order))->stock--;
}

__attribute__((noinline)) static unsigned long sign_receipt(unsigned long signature, long cents)
{
    for (int round = 0; round < 500; round++)
        signature = (signature ^ (signature >> 29)) * 31 + (unsigned long)cents;
    return signature;
}

int main(int argc, char **argv)
{
    unsigned long orders = argc > 1 ? strtoul(argv[1], NULL, 10) : 400000;
    unsigned long signature = 0;
    for (int i = 0; i < PRODUCTS; i++)
        products[i] = (struct product){.code = i * 7L, .cents = 100 + i};
    for (unsigned long order = 0; order < orders; order++) {
        signature = sign_receipt(signature, price_order((unsigned)order));
        update_stock((unsigned)order);
    }
    printf("%lu orders, signed %lx\n", orders, signature);
    return 0;
}
