/* Draws against the exact distribution that Transformers' logits processors define. */
#include <math.h>
#include <string.h>

#include "engine/sampling.h"
#include "tests/support/support.h"

enum { VOCABULARY = 12, DRAWS = 20000 };

static const float LOGITS[VOCABULARY] = {0.4F, 2.1F,  -0.3F, 1.7F,      -30,   1.2F,
                                         0.9F, -1.1F, 2.4F,  -INFINITY, 0.05F, -0.6F};
/* A repeated token is penalised once. */
static const int32_t HISTORY[] = {8, 2, 8, 8, 6};

static mlpc_sampler *create(const mlpc_sampling *sampling, size_t vocabulary) {
    const mlpc_kernels *kernels;
    assert_ok(mlpc_kernels_select(&kernels, &test_error));
    mlpc_sampler *sampler = mlpc_sampler_create(&test_pool, kernels, sampling, vocabulary);
    assert_non_null(sampler);
    return sampler;
}

static int32_t draw(mlpc_sampler *sampler, const int32_t *history, size_t length, uint64_t seed) {
    float logits[VOCABULARY];
    memcpy(logits, LOGITS, sizeof logits);
    return mlpc_sample(sampler, logits, history, length, seed);
}

/* Keeps a token if the likelier ones are fewer than `count` and hold less than `mass`. */
static void keep_likeliest(double *weights, size_t count, double mass) {
    double kept[VOCABULARY];
    double total = 0;
    for (size_t token = 0; token < VOCABULARY; token++) {
        size_t likelier = 0;
        double their_mass = 0;
        for (size_t other = 0; other < VOCABULARY; other++) {
            likelier += weights[other] > weights[token];
            their_mass += weights[other] > weights[token] ? weights[other] : 0;
        }
        kept[token] = likelier == 0 || (likelier < count && their_mass < mass) ? weights[token] : 0;
        total += kept[token];
    }
    for (size_t token = 0; token < VOCABULARY; token++) {
        weights[token] = kept[token] / total;
    }
}

static void exact_distribution(const mlpc_sampling *sampling, double *probabilities) {
    for (int32_t token = 0; token < VOCABULARY; token++) {
        double logit = LOGITS[token];
        if (token == 2 || token == 6 || token == 8) {
            logit *= logit < 0 ? sampling->repetition_penalty : 1 / sampling->repetition_penalty;
        }
        probabilities[token] = exp(logit / sampling->temperature);
    }
    keep_likeliest(probabilities, sampling->top_k > 0 ? sampling->top_k : VOCABULARY, INFINITY);
    keep_likeliest(probabilities, VOCABULARY, sampling->top_p);
    double highest = 0;
    for (size_t token = 0; token < VOCABULARY; token++) {
        highest = fmax(highest, probabilities[token]);
    }
    for (size_t token = 0; token < VOCABULARY; token++) {
        probabilities[token] *= probabilities[token] >= sampling->min_p * highest;
    }
    keep_likeliest(probabilities, VOCABULARY, INFINITY);
}

/* Within 4.5 standard deviations, which is exactly 0 for a token that was cut. */
static void assert_frequencies(const size_t *counts, const double *probabilities) {
    for (size_t token = 0; token < VOCABULARY; token++) {
        const double mean = DRAWS * probabilities[token];
        assert_close((double)counts[token], mean, 4.5 * sqrt(mean * (1 - probabilities[token])));
    }
}

static void draws_follow_the_exact_distribution(void **state) {
    (void)state;
    /* Temperature, top-p, top-k, the penalty and min-p. In the last rows, their order matters. */
    static const mlpc_sampling cases[] = {
        {1, 1, 0, 1, 0},    {0.5, 1, 0, 1, 0},   {3, 1, 0, 1, 0},         {1, 1, 1, 1, 0},
        {1, 1, 4, 1, 0},    {1, 1, 11, 1, 0},    {1, 1, 500, 1, 0},       {1, 0, 0, 1, 0},
        {1, 0.5, 0, 1, 0},  {1, 0.95, 0, 1, 0},  {1, 1, 0, 3, 0},         {1, 1, 0, 0.6, 0},
        {1, 0.75, 3, 1, 0}, {2.5, 0.7, 0, 1, 0}, {1, 1, 2, 1.6, 0},       {0.7, 0.9, 6, 2, 0},
        {1, 1, 0, 1, 0.2},  {1, 1, 0, 1, 1},     {2.5, 0.8, 0, 1.5, 0.4},
    };
    for (size_t index = 0; index < MLPC_COUNT(cases); index++) {
        mlpc_sampler *sampler = create(&cases[index], VOCABULARY);
        size_t counts[VOCABULARY] = {0};
        for (uint64_t seed = 0; seed < DRAWS; seed++) {
            counts[draw(sampler, HISTORY, MLPC_COUNT(HISTORY), seed)]++;
        }
        double probabilities[VOCABULARY];
        exact_distribution(&cases[index], probabilities);
        assert_frequencies(counts, probabilities);
    }
}

static void one_seed_draws_afresh_for_each_history_and_repeats_itself(void **state) {
    (void)state;
    const mlpc_sampling sampling = {1, 1, 0, 1, 0};
    mlpc_sampler *sampler = create(&sampling, VOCABULARY);
    size_t counts[VOCABULARY] = {0};
    for (size_t index = 0; index < DRAWS; index++) {
        int32_t history[5];
        for (size_t place = 0, digits = index; place < 5; place++, digits /= 10) {
            history[place] = (int32_t)(digits % 10);
        }
        const int32_t token = draw(sampler, history, 5, 0);
        assert_int_equal(draw(sampler, history, 5, 0), token);
        counts[token]++;
    }
    double probabilities[VOCABULARY];
    exact_distribution(&sampling, probabilities);
    assert_frequencies(counts, probabilities);
}

static void a_draw_is_the_largest_logit_with_its_noise(void **state) {
    (void)state;
    const mlpc_sampling sampling = {0.7, 1, 0, 1, 0};
    mlpc_sampler *sampler = create(&sampling, VOCABULARY);
    for (uint64_t seed = 0; seed < 500; seed++) {
        const int32_t drawn = draw(sampler, HISTORY, MLPC_COUNT(HISTORY), seed);
        const uint64_t key = mlpc_draw_key(HISTORY, MLPC_COUNT(HISTORY), seed);
        for (int32_t token = 0; token < VOCABULARY; token++) {
            assert_true(LOGITS[token] / sampling.temperature + mlpc_draw_noise(key, token) <=
                        LOGITS[drawn] / sampling.temperature + mlpc_draw_noise(key, drawn) + 1e-5);
        }
    }
}

static void cold_draws_take_the_likeliest_token_after_the_penalty(void **state) {
    (void)state;
    static const double temperatures[] = {0, 1e-4, 1e-300};
    for (size_t index = 0; index < MLPC_COUNT(temperatures); index++) {
        mlpc_sampler *sampler =
            create(&(mlpc_sampling){temperatures[index], 1, 0, 1.2, 0}, VOCABULARY);
        assert_int_equal(draw(sampler, HISTORY, MLPC_COUNT(HISTORY), 1), 1);
        assert_int_equal(draw(sampler, HISTORY, 0, 1), 8);
    }
}

/* No token is likely on its own here, so the search for candidates has to go deep. */
static void a_flat_distribution_is_cut_in_the_right_place(void **state) {
    (void)state;
    enum { LARGE = 2000, KEPT = 20 };
    const mlpc_sampling cases[] = {{1, (KEPT - 0.5) / LARGE, 0, 1, 0}, {1, 1, KEPT, 1, 0}};
    for (size_t index = 0; index < MLPC_COUNT(cases); index++) {
        mlpc_sampler *sampler = create(&cases[index], LARGE);
        int32_t lowest = LARGE;
        for (uint64_t seed = 0; seed < 200; seed++) {
            float logits[LARGE];
            for (size_t token = 0; token < LARGE; token++) {
                logits[token] = (float)token * 1e-6F;
            }
            const int32_t token = mlpc_sample(sampler, logits, HISTORY, 1, seed);
            lowest = token < lowest ? token : lowest;
        }
        assert_int_equal(lowest, LARGE - KEPT);
    }
}

static void broken_logits_still_give_a_token_of_the_vocabulary(void **state) {
    (void)state;
    static const mlpc_sampling cases[] = {{0, 1, 0, 1, 0}, {1, 1, 0, 1, 0}, {1, 0.5, 2, 2, 0}};
    for (size_t index = 0; index < 2 * MLPC_COUNT(cases); index++) {
        float logits[] = {1, index % 2 ? NAN : INFINITY, 2};
        assert_in_range(mlpc_sample(create(&cases[index / 2], 3), logits, HISTORY + 1, 1, 0), 0, 2);
    }
}

/* Lowering the winner's logit by a little less than its lead keeps it, and by a little more not. */
static void the_lead_is_what_the_token_can_lose(void **state) {
    (void)state;
    enum { TOKENS = 50 };
    for (uint64_t seed = 0; seed < 40; seed++) {
        mlpc_sampling sampling = MLPC_SAMPLING_DEFAULTS;
        sampling.temperature = seed % 2 == 0 ? 0 : 0.7;
        mlpc_sampler *sampler =
            mlpc_sampler_create(&test_pool, &mlpc_kernels_reference, &sampling, TOKENS);
        float *logits = random_floats(&(mlpc_random){seed}, TOKENS);
        const int32_t token = mlpc_sample(sampler, logits, NULL, 0, seed);
        const double lead = mlpc_sampler_lead(sampler, logits, token);
        for (int side = -1; side <= 1; side += 2) {
            logits = random_floats(&(mlpc_random){seed}, TOKENS);
            logits[token] -= (float)(lead + side * 1e-3);
            assert_int_equal(mlpc_sample(sampler, logits, NULL, 0, seed) == token, side < 0);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(the_lead_is_what_the_token_can_lose),
        scratch_test(draws_follow_the_exact_distribution),
        scratch_test(one_seed_draws_afresh_for_each_history_and_repeats_itself),
        scratch_test(a_draw_is_the_largest_logit_with_its_noise),
        scratch_test(cold_draws_take_the_likeliest_token_after_the_penalty),
        scratch_test(a_flat_distribution_is_cut_in_the_right_place),
        scratch_test(broken_logits_still_give_a_token_of_the_vocabulary),
    };
    return cmocka_run_group_tests_name("sampling", tests, NULL, NULL);
}
