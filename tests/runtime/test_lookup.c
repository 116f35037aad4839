/* The public header's promises, on a table small enough to work out by hand. */
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "formats/cache.h"
#include "runtime/table.h"
#include "tests/support/support.h"

/* The sign of x[0] chooses region 0 or 1. Each has the centre 0, the mean 1 + region, and the one
 * coordinate z = x[1] / 2 with support [-1, 1], which it adds twice to the last output. */
enum { WIDTH = 19, REGIONS = 2, LAYER = 1, LAYER_COUNT = 3, ROWS = 400, THREADS = 8 };
enum { MAX_WIDTH = 64 };
static const char PAYLOAD[] = "cache/table/layer_01/payload.bin";
static const float UNTOUCHED = -77;
/* On log(distance × outside): a row passes unless it is far from both its centroid and their line.
 */
static const float SCREEN = 5;

static void write_cache(const char *cache, size_t width) {
    static const float zeros[MAX_WIDTH];
    static const int8_t first[MAX_WIDTH] = {1};
    static const int8_t second[MAX_WIDTH] = {0, 1};
    static const float ones[] = {1, 1};
    static const float traits[MLPC_TRAIT_COUNT] = {
        [MLPC_V_SCALE] = 0.5F, [MLPC_U_SCALE] = 2,        [MLPC_LOW] = -1,
        [MLPC_HIGH] = 1,       [MLPC_INVERSE_SPREAD] = 1,
    };
    int8_t last[MAX_WIDTH] = {0};
    last[width - 1] = 1;
    float means[REGIONS][MAX_WIDTH];
    mlpc_predictor predictors[REGIONS];
    for (size_t region = 0; region < REGIONS; region++) {
        for (size_t column = 0; column < width; column++) {
            means[region][column] = (float)(1 + region);
        }
        predictors[region] = (mlpc_predictor){.width = width,
                                              .rank = 1,
                                              .wide_rank = 1,
                                              .centre = zeros,
                                              .mean = means[region],
                                              .v = second,
                                              .u = last};
        for (size_t trait = 0; trait < MLPC_TRAIT_COUNT; trait++) {
            predictors[region].traits[trait] = &traits[trait];
        }
    }
    const mlpc_table_part part = {
        .record = {.budget = 1},
        .router = {width, 1, REGIONS, zeros, first, ones, (const int8_t[]){-1, 1}, ones, ones},
        .predictors = predictors,
        .screen = {.weights = ones, .biases = zeros, .threshold = &SCREEN},
        .gate = {.weights = zeros, .biases = zeros, .threshold = ones}};
    mlpc_table_layer content = {.manifest.layer = LAYER, .parts[MLPC_OTHER] = part};
    mlpc_table_config config = {.name = "table",
                                .origin = {.model = "owner/model",
                                           .width = width,
                                           .layer_count = LAYER_COUNT,
                                           .sampling = MLPC_SAMPLING_DEFAULTS},
                                .budget = 1,
                                .enabled.has[LAYER] = true};
    memset(config.origin.fingerprint.hex, 'f', MLPC_DIGEST_LENGTH);
    config.origin.data_hash = config.origin.fingerprint;
    assert_ok(mlpc_table_layer_write(cache, &config, &content, &test_error));
    assert_ok(mlpc_config_write(cache, &config, &test_error));
}

typedef struct caller {
    const mlpc_table *table;
    mlpc_workspace *workspace;
    float inputs[ROWS][WIDTH];
    float outputs[ROWS][WIDTH];
    bool hit[ROWS];
    mlpc_status status;
} caller;

static void close_table(void *table) {
    mlpc_table_close(table);
}

static void free_workspace(void *workspace) {
    mlpc_workspace_free(workspace);
}

static mlpc_table *open_table(const char *cache, size_t width) {
    write_cache(cache, width);
    mlpc_table *table;
    assert_ok(mlpc_table_open(cache, NULL, NULL, &table, &test_error));
    return mlpc_pool_adopt(&test_pool, table, close_table);
}

/* Even rows go to region 0 and odd ones to region 1. Every third lies outside the support. */
static caller *new_caller(const mlpc_table *table) {
    caller *self = MLPC_NEW(&test_pool, caller, 1);
    assert_non_null(self);
    self->table = table;
    assert_ok(mlpc_workspace_create(table, &self->workspace, &test_error));
    assert_non_null(mlpc_pool_adopt(&test_pool, self->workspace, free_workspace));
    for (size_t row = 0; row < ROWS; row++) {
        self->inputs[row][0] = row % 2 == 0 ? -1.0F : 1.0F;
        self->inputs[row][1] = row % 3 == 2 ? 2.5F : (float)row / 256;
        self->hit[row] = true;
        for (size_t column = 0; column < WIDTH; column++) {
            self->outputs[row][column] = UNTOUCHED;
        }
    }
    return self;
}

static mlpc_status look_up(caller *self, int layer, const mlpc_modality *modalities,
                           mlpc_error *error) {
    return mlpc_lookup(self->table, self->workspace, layer, (const float *)self->inputs, modalities,
                       ROWS, (float *)self->outputs, self->hit, error);
}

static void assert_row(const caller *self, size_t row, bool hits) {
    assert_int_equal(self->hit[row], hits);
    for (size_t column = 0; column < WIDTH; column++) {
        const float answer = (float)(1 + row % 2) + (column == WIDTH - 1 ? (float)row / 256 : 0);
        assert_close(self->outputs[row][column], hits ? answer : UNTOUCHED, 0);
    }
}

/* The rows from `first` to before `end` are answered as usual, and the others miss. */
static void assert_answered(const caller *self, size_t first, size_t end) {
    for (size_t row = 0; row < ROWS; row++) {
        assert_row(self, row, row >= first && row < end && row % 3 != 2);
    }
}

static void hits_are_written_and_misses_untouched(void **state) {
    (void)state;
    caller *self = new_caller(open_table("cache", WIDTH));
    assert_ok(look_up(self, LAYER, NULL, &test_error));
    assert_answered(self, 0, ROWS);
    assert_ok(mlpc_lookup(self->table, self->workspace, LAYER, NULL, NULL, 0, NULL, NULL, NULL));
}

static void a_table_describes_itself(void **state) {
    (void)state;
    mlpc_table *table = open_table("cache", WIDTH);
    assert_string_equal(mlpc_table_model(table), "owner/model");
    assert_int_equal(strspn(mlpc_table_fingerprint(table), "f"), MLPC_DIGEST_LENGTH);
    assert_int_equal(mlpc_table_width(table), WIDTH);
    assert_int_equal(mlpc_table_layer_count(table), LAYER_COUNT);
    for (int layer = -1; layer <= MLPC_MAX_LAYERS; layer++) {
        assert_int_equal(mlpc_table_has_layer(table, layer), layer == LAYER);
    }
    assert_fails(mlpc_table_open("cache", NULL, "0", &table, &test_error), MLPC_ERROR_USAGE, "0");
    assert_null(table);
    assert_int_equal(mlpc_table_open("absent", NULL, NULL, &table, NULL), MLPC_ERROR_INPUT);
    mlpc_table_close(NULL);
    mlpc_workspace_free(NULL);
}

static void a_value_that_is_not_finite_misses_in_any_column(void **state) {
    (void)state;
    caller *self = new_caller(open_table("cache", WIDTH));
    const float values[] = {NAN, INFINITY, -INFINITY, 1e20F};
    const size_t spoiled = MLPC_COUNT(values) * WIDTH * 3;
    for (size_t row = 0; row < spoiled; row++) {
        self->inputs[row][row % WIDTH] = values[row % MLPC_COUNT(values)];
    }
    assert_ok(look_up(self, LAYER, NULL, &test_error));
    assert_answered(self, spoiled, ROWS);
}

static void the_screen_stops_a_row_that_the_gate_would_pass(void **state) {
    (void)state;
    caller *self = new_caller(open_table("cache", WIDTH));
    for (size_t row = 0; row < 4; row++) {
        self->inputs[row][0] *= 3;
        self->inputs[row][2] = row < 2 ? 6.2F : 6.0F;
    }
    assert_ok(look_up(self, LAYER, NULL, &test_error));
    assert_answered(self, 2, ROWS);
}

static void image_rows_miss(void **state) {
    (void)state;
    caller *self = new_caller(open_table("cache", WIDTH));
    const mlpc_modality modalities[ROWS] = {MLPC_MODALITY_VISION, MLPC_MODALITY_NONE};
    assert_ok(look_up(self, LAYER, modalities, &test_error));
    assert_answered(self, 2, ROWS);
}

static void outputs_may_be_the_inputs(void **state) {
    (void)state;
    caller *self = new_caller(open_table("cache", WIDTH));
    float *rows = memcpy(self->outputs, self->inputs, sizeof self->inputs);
    assert_ok(mlpc_lookup(self->table, self->workspace, LAYER, rows, NULL, ROWS, rows, self->hit,
                          &test_error));
    for (size_t row = 0; row < ROWS; row++) {
        if (row % 3 == 2) {
            assert_memory_equal(self->outputs[row], self->inputs[row], sizeof self->inputs[row]);
        } else {
            assert_row(self, row, true);
        }
    }
}

static void a_wrong_layer_or_workspace_hits_nothing(void **state) {
    (void)state;
    const mlpc_table *table = open_table("cache", WIDTH);
    for (int layer = -1; layer <= LAYER_COUNT; layer++) {
        caller *self = new_caller(table);
        assert_int_equal(look_up(self, layer, NULL, NULL),
                         layer >= 0 && layer < LAYER_COUNT ? MLPC_OK : MLPC_ERROR_USAGE);
        assert_answered(self, 0, layer == LAYER ? ROWS : 0);
    }
    caller *self = new_caller(open_table("narrow", WIDTH - 1));
    self->table = table;
    assert_fails(look_up(self, LAYER, NULL, &test_error), MLPC_ERROR_USAGE, "workspace");
    assert_answered(self, 0, 0);
}

static void *look_up_often(void *context) {
    caller *self = context;
    for (int round = 0; round < 100 && self->status == MLPC_OK; round++) {
        self->status = look_up(self, LAYER, NULL, NULL);
    }
    return NULL;
}

static void threads_share_a_table(void **state) {
    (void)state;
    const mlpc_table *table = open_table("cache", WIDTH);
    caller *callers[THREADS];
    pthread_t threads[THREADS];
    for (size_t index = 0; index < THREADS; index++) {
        callers[index] = new_caller(table);
        assert_int_equal(pthread_create(&threads[index], NULL, look_up_often, callers[index]), 0);
    }
    for (size_t index = 0; index < THREADS; index++) {
        assert_int_equal(pthread_join(threads[index], NULL), 0);
    }
    for (size_t index = 0; index < THREADS; index++) {
        assert_int_equal(callers[index]->status, MLPC_OK);
        assert_answered(callers[index], 0, ROWS);
    }
}

static _Thread_local volatile size_t allocations;

/* NOLINTBEGIN(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name):
 * these are the allocators' own names. */
#ifdef __SANITIZE_ADDRESS__
MLPC_API void __sanitizer_malloc_hook(const volatile void *block, size_t size);

void __sanitizer_malloc_hook(const volatile void *block, size_t size) {
    (void)block;
    (void)size;
    allocations++;
}
#else
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

MLPC_API void *malloc(size_t size) {
    allocations++;
    return __libc_malloc(size);
}

MLPC_API void *calloc(size_t count, size_t size) {
    allocations++;
    return __libc_calloc(count, size);
}

MLPC_API void *realloc(void *block, size_t size) {
    allocations++;
    return __libc_realloc(block, size);
}

MLPC_API void *aligned_alloc(size_t alignment, size_t size) {
    allocations++;
    return __libc_memalign(alignment, size);
}
#endif
/* NOLINTEND(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name) */

static void a_lookup_allocates_nothing(void **state) {
    (void)state;
    allocations = 0;
    caller *self = new_caller(open_table("cache", WIDTH));
    assert_true(allocations > 0);
    allocations = 0;
    const mlpc_status status = look_up(self, LAYER, NULL, &test_error);
    assert_int_equal(allocations, 0);
    assert_ok(status);
    assert_answered(self, 0, ROWS);
}

static void damage_region_1(void) {
    FILE *file = fopen(PAYLOAD, "r+b");
    assert_non_null(file);
    assert_int_equal(fseek(file, -1, SEEK_END), 0);
    assert_int_equal(fputc(1, file), 1);
    assert_int_equal(fclose(file), 0);
}

static void a_predictor_is_checked_on_first_use_only(void **state) {
    (void)state;
    caller *early = new_caller(open_table("cache", WIDTH));
    assert_ok(look_up(early, LAYER, NULL, &test_error));
    damage_region_1();
    assert_ok(look_up(early, LAYER, NULL, &test_error));

    mlpc_table *table;
    assert_ok(mlpc_table_open("cache", "table", "1", &table, &test_error));
    caller *late = new_caller(mlpc_pool_adopt(&test_pool, table, close_table));
    for (int attempt = 0; attempt < 2; attempt++) {
        assert_fails(look_up(late, LAYER, NULL, &test_error), MLPC_ERROR_CHECKSUM,
                     "payload.bin: the predictor of region 1");
        assert_true(late->hit[0]);
        for (size_t row = 0; row < ROWS; row++) {
            assert_row(late, row, late->hit[row] && row % 2 == 0);
        }
    }
}

static void files_that_are_cut_short_leave_the_old_answers_or_a_failure(void **state) {
    (void)state;
    const mlpc_table *warm = open_table("cache", WIDTH);
    mlpc_table *cold;
    assert_ok(mlpc_table_open_in(&test_pool, "cache", NULL, NULL, &cold, &test_error));
    assert_ok(mlpc_table_warm(warm, &test_error));
    assert_int_equal(truncate(PAYLOAD, 0), 0);
    assert_int_equal(truncate("cache/routers/layer_01/other.safetensors", 0), 0);
    caller *self = new_caller(warm);
    assert_ok(look_up(self, LAYER, NULL, &test_error));
    assert_answered(self, 0, ROWS);
    self = new_caller(cold);
    assert_fails(look_up(self, LAYER, NULL, &test_error), MLPC_ERROR_CORRUPT,
                 "payload.bin: was cut short");
    assert_answered(self, 0, 0);
}

static void what_the_memory_cannot_hold_is_read_and_checked_each_time(void **state) {
    (void)state;
    const mlpc_table *table = open_table("cache", WIDTH);
    caller *self = new_caller(table);
    atomic_store(&table->holdings->limit, table->largest_record);
    allocations = 0;
    const mlpc_status status = look_up(self, LAYER, NULL, &test_error);
    assert_int_equal(allocations, 0);
    assert_ok(status);
    assert_answered(self, 0, ROWS);
    assert_int_equal(atomic_load(&table->holdings->bytes), table->largest_record);
    damage_region_1();
    assert_fails(look_up(self, LAYER, NULL, &test_error), MLPC_ERROR_CHECKSUM, "region 1");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(hits_are_written_and_misses_untouched),
        scratch_test(a_table_describes_itself),
        scratch_test(a_value_that_is_not_finite_misses_in_any_column),
        scratch_test(the_screen_stops_a_row_that_the_gate_would_pass),
        scratch_test(image_rows_miss),
        scratch_test(outputs_may_be_the_inputs),
        scratch_test(a_wrong_layer_or_workspace_hits_nothing),
        scratch_test(threads_share_a_table),
        scratch_test(a_lookup_allocates_nothing),
        scratch_test(a_predictor_is_checked_on_first_use_only),
        scratch_test(files_that_are_cut_short_leave_the_old_answers_or_a_failure),
        scratch_test(what_the_memory_cannot_hold_is_read_and_checked_each_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
