/* Sizes that cannot wrap, and sizes as people write them. */
#ifndef MLPC_BASE_SIZE_H
#define MLPC_BASE_SIZE_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

_Static_assert(sizeof(size_t) == 8, "tables pass 4 GiB, so a 64-bit platform is needed");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files are mapped as little-endian");

/* These saturate at SIZE_MAX, which no allocation grants and no file's size equals. */
static inline size_t mlpc_size_multiply(size_t left, size_t right) {
    size_t product;
    return __builtin_mul_overflow(left, right, &product) ? SIZE_MAX : product;
}

static inline size_t mlpc_size_add(size_t left, size_t right) {
    return left > SIZE_MAX - right ? SIZE_MAX : left + right;
}

static inline size_t mlpc_min(size_t left, size_t right) {
    return left < right ? left : right;
}

static inline size_t mlpc_max(size_t left, size_t right) {
    return left > right ? left : right;
}

static inline size_t mlpc_divide_up(size_t value, size_t divisor) {
    return value / divisor + (value % divisor != 0);
}

static inline size_t mlpc_round_up(size_t value, size_t multiple) {
    return mlpc_size_multiply(mlpc_divide_up(value, multiple), multiple);
}

/* Reads "32MiB", "1.5 GB", "4096B" or "64k", in either case. A bare number counts GiB. */
bool mlpc_size_parse(const char *text, size_t *bytes);

typedef struct mlpc_size_text {
    char text[24];
} mlpc_size_text;

/* Such as "31.9 MiB". */
mlpc_size_text mlpc_size_format(size_t bytes);

/* NaN where nothing was measured. */
static inline double mlpc_ratio(size_t part, size_t whole) {
    return whole == 0 ? NAN : (double)part / (double)whole;
}

#endif
