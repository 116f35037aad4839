#include <float.h>
#include <math.h>

#include "base/dtype.h"
#include "tests/support/support.h"

enum { HALVES = 1 << 16 };

/* IEEE 754's definition, for 16 bits with any length of fraction. */
static double decode(size_t bits, int fraction_bits) {
    const int top = (1 << (15 - fraction_bits)) - 1;
    const int exponent = (int)(bits >> fraction_bits) & top;
    const double fraction = ldexp((double)(bits % (1U << fraction_bits)), -fraction_bits);
    const double sign = bits >> 15 ? -1 : 1;
    if (exponent == top) {
        return fraction == 0 ? sign * INFINITY : NAN;
    }
    return sign *
           (exponent == 0 ? ldexp(fraction, 1 - top / 2) : ldexp(1 + fraction, exponent - top / 2));
}

/* At an odd address, as in a mapped file, and from element 1 on. */
static const void *every_half(void) {
    char *bytes = MLPC_NEW(&test_pool, char, 3 + HALVES * sizeof(uint16_t));
    for (size_t bits = 0; bits < HALVES; bits++) {
        memcpy(bytes + 3 + bits * sizeof(uint16_t), &(uint16_t){(uint16_t)bits}, sizeof(uint16_t));
    }
    return bytes + 1;
}

static void assert_same(double actual, double expected) {
    if (isnan(expected) ? !isnan(actual)
                        : actual != expected || !signbit(actual) != !signbit(expected)) {
        fail_msg("%a is not %a", actual, expected);
    }
}

static void every_half_widens_exactly(void **state) {
    (void)state;
    float *f16 = MLPC_NEW(&test_pool, float, HALVES);
    float *bf16 = MLPC_NEW(&test_pool, float, HALVES);
    mlpc_floats_widen(f16, every_half(), MLPC_F16, 1, HALVES);
    mlpc_floats_widen(bf16, every_half(), MLPC_BF16, 1, HALVES);
    for (size_t bits = 0; bits < HALVES; bits++) {
        assert_same(f16[bits], decode(bits, 10));
        assert_same(bf16[bits], decode(bits, 7));
    }
}

static void rounding_is_to_the_nearest_with_ties_to_even(void **state) {
    (void)state;
    for (size_t bits = 0; bits < HALVES - 1; bits++) {
        const float low = (float)decode(bits, 7);
        const float high = (float)decode(bits + 1, 7);
        if (isfinite(low) && isfinite(high)) {
            const float middle = (float)(((double)low + high) / 2);
            assert_int_equal(mlpc_bf16_round(low), bits);
            assert_int_equal(mlpc_bf16_round(nextafterf(middle, low)), bits);
            assert_int_equal(mlpc_bf16_round(middle), bits + bits % 2);
            assert_int_equal(mlpc_bf16_round(nextafterf(middle, high)), bits + 1);
        }
    }
    assert_same(mlpc_bf16_widen(mlpc_bf16_round(70000)), 70144);
}

static void every_f16_rounds_to_eight_bits(void **state) {
    (void)state;
    mlpc_bf16 *rounded = MLPC_NEW(&test_pool, mlpc_bf16, HALVES);
    mlpc_floats_round(rounded, every_half(), MLPC_F16, 1, HALVES);
    for (size_t bits = 0; bits < HALVES; bits++) {
        int exponent = 0;
        const double fraction = frexp(decode(bits, 10), &exponent);
        assert_same(mlpc_bf16_widen(rounded[bits]), ldexp(rint(fraction * 256) / 256, exponent));
    }
    mlpc_floats_round(rounded, every_half(), MLPC_BF16, 1000, 2);
    assert_int_equal(rounded[1], 1000);
}

/* The first is the NaN that GPUs make. A weight that became 0 would never be refused. */
static void a_nan_stays_a_nan(void **state) {
    (void)state;
    static const uint32_t nans[] = {0x7fffffff, 0xffffffff, 0x7f800001, 0xffc00000};
    mlpc_bf16 rounded[MLPC_COUNT(nans)];
    mlpc_floats_round(rounded, nans, MLPC_F32, 0, MLPC_COUNT(nans));
    for (size_t index = 0; index < MLPC_COUNT(nans); index++) {
        assert_same(mlpc_bf16_widen(rounded[index]), NAN);
    }
}

static void the_first_value_beyond_a_limit_is_found(void **state) {
    (void)state;
    static const float faults[] = {NAN, INFINITY, -INFINITY, 2.0001F, -3};
    float values[37] = {2, -2};
    assert_int_equal(mlpc_floats_find_beyond(values, 37, 2), 37);
    assert_int_equal(mlpc_floats_find_beyond(values, 0, 1), 0);
    for (size_t index = MLPC_COUNT(values); index-- > 0;) {
        values[index] = faults[index % MLPC_COUNT(faults)];
        assert_int_equal(mlpc_floats_find_beyond(values, 37, 2), index);
    }
    assert_int_equal(mlpc_floats_find_beyond((float[]){FLT_MAX, INFINITY}, 2, FLT_MAX), 1);
}

static uint16_t round_f16(float value) {
    uint16_t half;
    mlpc_floats_round_f16(&half, &value, 1);
    return half;
}

static void f16_is_the_nearest_too_and_saturates(void **state) {
    (void)state;
    for (size_t bits = 0; bits < HALVES - 1; bits++) {
        const float low = (float)decode(bits, 10);
        const float high = (float)decode(bits + 1, 10);
        if (isfinite(low) && isfinite(high)) {
            const float middle = (low + high) / 2;
            assert_int_equal(round_f16(low), bits);
            assert_int_equal(round_f16(nextafterf(middle, low)), bits);
            assert_int_equal(round_f16(middle), bits + bits % 2);
            assert_int_equal(round_f16(nextafterf(middle, high)), bits + 1);
        }
    }
    assert_same(decode(round_f16(1e9F), 10), 65504);
    assert_same(decode(round_f16(-INFINITY), 10), -65504);
    assert_same(decode(round_f16(NAN), 10), NAN);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(every_half_widens_exactly),
        scratch_test(f16_is_the_nearest_too_and_saturates),
        scratch_test(rounding_is_to_the_nearest_with_ties_to_even),
        scratch_test(every_f16_rounds_to_eight_bits),
        scratch_test(a_nan_stays_a_nan),
        scratch_test(the_first_value_beyond_a_limit_is_found),
    };
    return cmocka_run_group_tests_name("dtype", tests, NULL, NULL);
}
