#include "quantise/gptq.h"

#include <math.h>

#include "base/random.h"
#include "kernels/low_bit.h"

enum {
    BAND = MLPC_BAND_PANELS * MLPC_PANEL, /* columns that are rounded side by side */
    BLOCK = MLPC_STEP_BLOCK,              /* inputs that get the earlier errors in one product */
    TRANSPOSE_TILE = 32,
    MAX_DAMPINGS = 4,
};

/* Of the mean energy, added to each input's: the moments of few rows miss some directions. */
static const float DAMPING = 0.03F;
/* Likewise, before the inputs are rescaled. */
static const double LEAST_ENERGY = 1e-3;

/* Feedback may carry a weight this far past its column's largest before its step is cut short. */
static const float HEADROOM = 1.3F;

static void add_column_energies(double *energies, const mlpc_matrix *matrix) {
    const mlpc_bf16(*lines)[MLPC_PANEL][2] = (const void *)matrix->panels;
    for (size_t first = 0; first < matrix->columns; first += MLPC_PANEL) {
        for (size_t k = 0; k < matrix->depth; k++) {
            float sum = 0;
            for (size_t column = 0; column < MLPC_PANEL; column++) {
                const float weight = mlpc_bf16_widen(lines[k / 2][column][k % 2]);
                sum += weight * weight;
            }
            energies[k] += sum;
        }
        lines += matrix->panel_bytes / sizeof *lines;
    }
}

/* Rounding errors grow with (Σ input energy / scale²) × (Σ weight energy × scale²), for the weights
 * and the inputs alike, which is least where scale⁴ is their ratio. */
static void choose_factors(const mlpc_gptq *gptq, const float *moments, const double *energies) {
    const size_t depth = gptq->depth;
    const size_t size = mlpc_hadamard_size(depth);
    double inputs = 1e-30;
    double weights = 1e-30;
    for (size_t k = 0; k < depth; k++) {
        inputs += moments[k * depth + k] / (double)depth;
        weights += energies[k] / (double)depth;
    }
    mlpc_random random = {depth};
    for (size_t k = 0; k < depth; k++) {
        const double scale = pow((moments[k * depth + k] / inputs + LEAST_ENERGY) /
                                     (energies[k] / weights + LEAST_ENERGY),
                                 0.25);
        const uint64_t signs = mlpc_random_next(&random);
        const int transforms = (k < size) + (size < depth && k >= depth - size);
        gptq->weight_factors[k] = (float)((signs & 1U) != 0 ? -scale : scale);
        gptq->factors[k] = 1 / gptq->weight_factors[k];
        gptq->factors[depth + k] = gptq->weight_factors[depth + k] =
            (float)(((signs & 2U) != 0 ? -1 : 1) * pow((double)size, -0.5 * transforms));
    }
}

static void turn_rows(void *context, mlpc_indices range) {
    const mlpc_gptq *gptq = context;
    for (size_t row = range.first; row < range.end; row++) {
        float *values = gptq->feedback + row * gptq->depth;
        gptq->backend->kernels->hadamard(values, values, gptq->factors, gptq->depth);
    }
}

static void transpose(float *matrix, size_t size) {
    for (size_t top = 0; top < size; top += TRANSPOSE_TILE) {
        for (size_t column = 0; column < mlpc_min(top + TRANSPOSE_TILE, size); column++) {
            for (size_t row = mlpc_max(top, column + 1); row < mlpc_min(top + TRANSPOSE_TILE, size);
                 row++) {
                const float value = matrix[row * size + column];
                matrix[row * size + column] = matrix[column * size + row];
                matrix[column * size + row] = value;
            }
        }
    }
}

/* With moments L Lᵀ, an error e costs |e L|². Term k of that is least if weight k also takes
 * Σ e[j] × L[j][k] / L[k][k] over j > k. */
static bool factor_moments(const mlpc_gptq *gptq, const mlpc_algebra *algebra, float *diagonal) {
    const size_t depth = gptq->depth;
    float *matrix = gptq->feedback;
    float damping = 1e-30F;
    for (size_t k = 0; k < depth; k++) {
        diagonal[k] = matrix[k * depth + k];
        damping += DAMPING * diagonal[k] / (float)depth;
    }
    bool is_factored = false;
    for (int turn = 0; turn < MAX_DAMPINGS && !is_factored && isfinite(damping); turn++) {
        for (size_t k = 0; k < depth; k++) {
            matrix[k * depth + k] = diagonal[k] + damping;
            /* A failure spoils only the lower triangle. */
            for (size_t j = 0; turn > 0 && j < k; j++) {
                matrix[k * depth + j] = matrix[j * depth + k];
            }
        }
        is_factored = algebra->cholesky(matrix, depth);
        damping *= 10;
    }
    transpose(matrix, depth);
    for (size_t k = 0; k < depth; k++) {
        const float inverse = 1 / matrix[k * depth + k];
        for (size_t j = k + 1; j < depth; j++) {
            matrix[k * depth + j] *= inverse;
        }
    }
    return is_factored;
}

mlpc_status mlpc_gptq_prepare(mlpc_pool *pool, mlpc_backend *backend, const mlpc_algebra *algebra,
                              float *moments, const mlpc_matrix *const *matrices, size_t count,
                              mlpc_gptq *gptq, mlpc_error *error) {
    const size_t depth = matrices[0]->depth;
    *gptq = (mlpc_gptq){backend, depth, MLPC_NEW(pool, float, 2 * depth),
                        MLPC_NEW(pool, float, 2 * depth), moments};
    double *energies = MLPC_NEW(pool, double, depth);
    float *diagonal = MLPC_NEW(pool, float, depth);
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t index = 0; index < count; index++) {
        add_column_energies(energies, matrices[index]);
    }
    choose_factors(gptq, moments, energies);
    mlpc_parallel_for(backend->threads, depth, turn_rows, gptq);
    transpose(moments, depth);
    mlpc_parallel_for(backend->threads, depth, turn_rows, gptq);
    MLPC_FAIL_IF(!factor_moments(gptq, algebra, diagonal), error, MLPC_ERROR_INPUT,
                 "its weights or its inputs are not finite");
    return MLPC_OK;
}

/* One thread's buffers. */
typedef struct band {
    mlpc_bf16 *narrow; /* [depth] */
    float *column;     /* [depth] */
    float *errors;     /* [depth, BAND], in scales; a weight stands here until it is rounded */
    uint8_t *levels;   /* [depth, BAND] */
    int8_t *steps;     /* [blocks, BAND] */
    float scales[BAND];
} band;

typedef struct rounding {
    const mlpc_gptq *gptq;
    const mlpc_matrix *matrix;
    int bits;
    char *panels;
    size_t panel_bytes;
    band *bands;
} rounding;

static void read_band(const rounding *job, band *work, size_t first) {
    const mlpc_kernels *kernels = job->gptq->backend->kernels;
    const size_t depth = job->gptq->depth;
    for (size_t index = 0; index < BAND; index++) {
        float *column = memset(work->column, 0, depth * sizeof *column);
        if (first + index < job->matrix->columns) {
            mlpc_cpu_read_column(work->narrow, job->matrix, first + index);
            mlpc_floats_widen(column, work->narrow, MLPC_BF16, 0, depth);
            kernels->hadamard(column, column, job->gptq->weight_factors, depth);
        }
        const float scale = HEADROOM * mlpc_floats_magnitude(column, depth) /
                            (float)(INT8_MAX * mlpc_zero_level(job->bits));
        const float inverse = scale >= MLPC_SMALLEST_ENCODED ? 1 / scale : 0;
        work->scales[index] = scale;
        for (size_t k = 0; k < depth; k++) {
            work->errors[k * BAND + index] = column[k] * inverse;
        }
    }
}

/* out [rows, BAND] = what the errors from `from` up to `to` add to the rows from `first` on. */
static void feed_back(const mlpc_gptq *gptq, float *out, const float *errors, size_t first,
                      size_t rows, size_t from, size_t to) {
    mlpc_product product = {.out_stride = BAND,
                            .in = gptq->feedback + first * gptq->depth + from,
                            .in_stride = gptq->depth,
                            .panels = errors + from * BAND,
                            .panel_stride = MLPC_LINE_BYTES,
                            .line_stride = BAND * sizeof *errors,
                            .rows = rows,
                            .columns = BAND,
                            .depth = to - from};
    product.out = out;
    gptq->backend->kernels->multipliers[MLPC_PANELS_F32].matmul(&product);
}

/* There is one more level below zero than above, so the sign gives it to the longer side. The
 * outermost weights stay within their levels' reach, with a little room for feedback. */
static void choose_steps(int8_t *steps, const float (*wanted)[BAND], size_t count, int bits) {
    const float zero = (float)mlpc_zero_level(bits) + 0.3F;
    float lowest[BAND] = {0};
    float highest[BAND] = {0};
    for (size_t k = 0; k < count; k++) {
#pragma omp simd
        for (size_t index = 0; index < BAND; index++) {
            lowest[index] = wanted[k][index] < lowest[index] ? wanted[k][index] : lowest[index];
            highest[index] = wanted[k][index] > highest[index] ? wanted[k][index] : highest[index];
        }
    }
    for (size_t index = 0; index < BAND; index++) {
        const float positive = fmaxf(-lowest[index] / zero, highest[index] / (zero - 1));
        const float negative = fmaxf(highest[index] / zero, -lowest[index] / (zero - 1));
        const float size = fminf(fmaxf(roundf(fminf(positive, negative)), 1), INT8_MAX);
        steps[index] = (int8_t)(positive <= negative ? size : -size);
    }
}

static void round_band(const rounding *job, band *work) {
    const size_t depth = job->gptq->depth;
    const float zero = (float)mlpc_zero_level(job->bits);
    for (size_t block = mlpc_step_blocks(depth); block-- > 0;) {
        const size_t first = block * BLOCK;
        const size_t end = mlpc_min(first + BLOCK, depth);
        float wanted[BLOCK][BAND];
        float *all = (float *)wanted;
        feed_back(job->gptq, all, work->errors, first, end - first, end, depth);
        job->gptq->backend->kernels->add_scaled(all, all, 1, work->errors + first * BAND,
                                                (end - first) * BAND);
        int8_t *steps = work->steps + block * BAND;
        choose_steps(steps, (const float(*)[BAND])wanted, end - first, job->bits);
        for (size_t k = end; k-- > first;) {
            float near[BAND];
            feed_back(job->gptq, near, work->errors, k, 1, k + 1, end);
            float *errors = work->errors + k * BAND;
            uint8_t *levels = work->levels + k * BAND;
#pragma omp simd
            for (size_t index = 0; index < BAND; index++) {
                const float step = steps[index];
                float place = (wanted[k - first][index] + near[index]) / step + zero + 0.5F;
                place = place > 0 ? place : 0;
                const int32_t level = (int32_t)(place < 2 * zero - 1 ? place : 2 * zero - 1);
                levels[index] = (uint8_t)level;
                errors[index] -= ((float)level - zero) * step;
            }
        }
    }
}

static void round_bands(void *context, mlpc_indices range) {
    const rounding *job = context;
    band *work = &job->bands[range.thread];
    for (size_t first = range.first * BAND; first < range.end * BAND; first += BAND) {
        read_band(job, work, first);
        round_band(job, work);
        for (size_t done = 0; done < mlpc_min(BAND, job->matrix->columns - first);
             done += MLPC_PANEL) {
            mlpc_low_bit_pack(job->panels + (first + done) / MLPC_PANEL * job->panel_bytes,
                              work->levels + done, work->steps + done, work->scales + done, BAND,
                              job->gptq->depth, job->bits);
        }
    }
}

mlpc_status mlpc_gptq_round(mlpc_pool *pool, const mlpc_gptq *gptq, const mlpc_matrix *matrix,
                            mlpc_weight_type type, mlpc_calibrated *weights, mlpc_error *error) {
    const size_t depth = gptq->depth;
    const int threads = gptq->backend->threads;
    rounding job = {gptq, matrix, mlpc_weight_types[type].bits,
                    .panel_bytes = mlpc_weight_panel_bytes(type, depth),
                    .bands = MLPC_NEW(pool, band, (size_t)threads)};
    job.panels =
        mlpc_pool_alloc(pool, mlpc_divide_up(matrix->columns, MLPC_PANEL), job.panel_bytes);
    for (int thread = 0; !pool->failed && thread < threads; thread++) {
        job.bands[thread] = (band){.narrow = MLPC_NEW(pool, mlpc_bf16, depth),
                                   .column = MLPC_NEW(pool, float, depth),
                                   .errors = MLPC_NEW(pool, float, depth *BAND),
                                   .levels = MLPC_NEW(pool, uint8_t, depth * BAND),
                                   .steps = MLPC_NEW(pool, int8_t, mlpc_step_blocks(depth) * BAND)};
    }
    MLPC_TRY(mlpc_pool_check(pool, error));
    mlpc_parallel_loop((mlpc_loop){threads, mlpc_divide_up(matrix->columns, BAND), .is_long = true},
                       round_bands, &job);
    *weights = (mlpc_calibrated){type, job.panels, gptq->factors};
    return MLPC_OK;
}
