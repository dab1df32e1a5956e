/* Small macros that every layer uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define USP_COUNT(array) (sizeof(array) / sizeof((array)[0]))
/* Each is evaluated once: a target's memory can change between two readings, and escape a bound. */
#define USP_MIN(a, b) USP_PICK(<, a, b, __COUNTER__)
#define USP_MAX(a, b) USP_PICK(>, a, b, __COUNTER__)
#define USP_PICK(order, a, b, id) USP_PICK_AS(order, a, b, id)
/* NOLINTBEGIN(bugprone-macro-parentheses): `order` is an operator */
#define USP_PICK_AS(order, a, b, id)                                                               \
    ({                                                                                             \
        __typeof__(true ? (a) : (b)) first_##id = (a), second_##id = (b);                          \
        first_##id order second_##id ? first_##id : second_##id;                                   \
    })
/* NOLINTEND(bugprone-macro-parentheses) */
/* -1, 0 or 1, as qsort wants. */
#define USP_ORDER(a, b) (((a) > (b)) - ((a) < (b)))
#define USP_BIT(n) (UINT64_C(1) << (n))
/* 2^64 over the golden ratio. The top bits of a product with it make a good hash. */
#define USP_HASH_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

enum {
    USP_CACHE_LINE = 64
};

/* Runs `number` over the set bits of `mask`. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `number` is being declared */
#define USP_EACH_BIT(number, mask)                                                                 \
    for (uint64_t rest_ = (mask), number; rest_ && (number = __builtin_ctzll(rest_), true);        \
         rest_ &= rest_ - 1)
/* NOLINTEND(bugprone-macro-parentheses) */

#define USP_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define USP_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define USP_INLINE static inline __attribute__((always_inline))
#define USP_MUST_CHECK __attribute__((warn_unused_result))
#define USP_CLEANUP(function) __attribute__((cleanup(function)))
#define USP_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* What ends a noun after this number. */
static inline const char *usp_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* Bytes that someone else owns. */
struct usp_bytes {
    const uint8_t *data;
    size_t size;
};

/* The addresses from start up to, but not including, end. */
struct usp_range {
    uint64_t start;
    uint64_t end;
};

static inline bool usp_range_holds(struct usp_range range, uint64_t address)
{
    return address >= range.start && address < range.end;
}

/* What the two have in common; its start is not below its end if that is nothing. */
static inline struct usp_range usp_range_within(struct usp_range a, struct usp_range b)
{
    return (struct usp_range){USP_MAX(a.start, b.start), USP_MIN(a.end, b.end)};
}
