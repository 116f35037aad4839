#include "distill/parity.h"

#include "distill/recurrence.h"
#include "kernels/device.h"

enum { ROWS = 5, ARRAYS = 5, TOP = 7, TAPS = 4 };

static float operand_at(mlpc_operand of, size_t item, size_t row, size_t column) {
    return of.values[item * of.step +
                     (of.as == MLPC_AS_IS ? row * of.pitch + column : column * of.pitch + row)];
}

static void plain_matmul(mlpc_backend *backend, mlpc_operand out, mlpc_batch shape, float keep,
                         mlpc_operand left, mlpc_operand right, size_t depth) {
    (void)backend;
    for (size_t line = 0; line < shape.count * shape.rows; line++) {
        const size_t item = line / shape.rows;
        const size_t row = line % shape.rows;
        float *sums = (float *)out.values + item * out.step + row * out.pitch;
        for (size_t column = 0; column < shape.columns; column++) {
            float sum = keep != 0 ? keep * sums[column] : 0;
            for (size_t k = 0; k < depth; k++) {
                sum += operand_at(left, item, row, k) * operand_at(right, item, k, column);
            }
            sums[column] = sum;
        }
    }
}

/* NULL, which the case then fails for, if the device's library has none. */
static const mlpc_training_operations *operations_of(const mlpc_parity_run *run) {
    static const mlpc_training_operations host = {sizeof(mlpc_step), plain_matmul,
                                                  mlpc_host_run_step};
    return run->on_device ? mlpc_cuda_symbol("mlpc_cuda_training") : &host;
}

/* Each step has its arguments among these. */
typedef struct arrays {
    float *at[ARRAYS];
    size_t floats; /* in each */
    float *positive;
    const int32_t *tokens;
} arrays;

static void run_steps(mlpc_parity_run *run, const arrays *all, const mlpc_step *steps,
                      size_t count) {
    const mlpc_training_operations *operations = operations_of(run);
    for (size_t index = 0; operations != NULL && index < count; index++) {
        operations->run(run->backend, &steps[index]);
        for (size_t array = 0; array < ARRAYS; array++) {
            mlpc_parity_run_record(run, all->at[array], all->floats);
        }
    }
}

static bool make_arrays(mlpc_parity_run *run, size_t floats, arrays *all) {
    int32_t tokens[ROWS * TOP];
    for (size_t index = 0; index < MLPC_COUNT(tokens); index++) {
        tokens[index] = (int32_t)(index * 3 % 37);
    }
    all->floats = floats;
    for (size_t array = 0; array < ARRAYS; array++) {
        all->at[array] = mlpc_parity_run_floats(run, floats, 0, 1);
    }
    all->positive = mlpc_parity_run_floats(run, floats, 0.08F, 0.02F);
    all->tokens = mlpc_parity_run_buffer(run, tokens, sizeof tokens);
    return !run->pool.failed;
}

static void steps_on_rows(mlpc_parity_run *run) {
    enum { SIDE = 40 };
    const size_t width = run->sizes->width;
    const mlpc_attention_shape *shape = &run->sizes->attention;
    arrays all;
    if (!make_arrays(
            run,
            mlpc_max(ROWS * mlpc_max(width, mlpc_attention_row_size(shape)), (size_t)SIDE * SIDE),
            &all)) {
        return;
    }
    float **at = all.at;
    const mlpc_convolve_step convolve = {at[0], at[1] + width, at[2],    at[3], at[4],
                                         width, TAPS,          ROWS - 1, 1};
    const mlpc_match_step match = {at[0], at[1], at[2], at[3], at[4], 0.01F};
    const mlpc_softmax_step masked = {at[0], NULL, 0.5F, ROWS, all.tokens, TOP, 2};
    const mlpc_blend_step blend = {at[0], at[2], at[3], at[4], all.positive, 2};
    const mlpc_step steps[] = {
        {MLPC_STEP_NORM_BACK, ROWS, width, .norm = {at[0], at[1], at[2], at[3], 0.01F}},
        {MLPC_STEP_GATE, ROWS, width, .gate = {at[0], at[1], at[2], true}},
        {MLPC_STEP_GATE_BACK, ROWS, width, .gate = {at[0], at[1], at[2], true}},
        {MLPC_STEP_GATE_BACK, ROWS, width, .gate = {at[3], at[4], NULL, false}},
        {MLPC_STEP_ROTATE_BACK, ROWS * (shape->heads + shape->kv_heads), shape->head_size,
         .rotate = {at[0],
                    at[3],
                    all.positive,
                    {at[1], at[2]},
                    0.01F,
                    shape->heads,
                    shape->kv_heads,
                    shape->rotary_pairs}},
        {MLPC_STEP_CONVOLVE, ROWS - 1, width, .convolve = convolve},
        {MLPC_STEP_CONVOLVE_BACK, mlpc_divide_up(width, MLPC_STEP_CHANNELS), width,
         .convolve = convolve},
        {MLPC_STEP_MATCH, ROWS, width, .match = match},
        {MLPC_STEP_MATCH_BACK, ROWS, width, .match = match},
        {MLPC_STEP_SOFTMAX, SIDE, SIDE, .softmax = {at[1], at[2], 0.5F, SIDE}},
        {MLPC_STEP_SOFTMAX_BACK, SIDE, SIDE, .softmax = {at[1], at[2], 0.5F, SIDE}},
        {MLPC_STEP_SOFTMAX, (size_t)4 * ROWS, (size_t)2 * TOP, .softmax = masked},
        {MLPC_STEP_BLEND, 2, width, .blend = blend},
        {MLPC_STEP_BLEND_BACK, 2, width, .blend = blend},
    };
    run_steps(run, &all, steps, MLPC_COUNT(steps));
}

static void losses(mlpc_parity_run *run) {
    const size_t width = run->sizes->width;
    arrays all;
    if (!make_arrays(run, ROWS * width, &all)) {
        return;
    }
    float **at = all.at;
    const size_t blocks = mlpc_divide_up(all.floats, MLPC_STEP_BLOCK);
    const mlpc_adamw_step adamw = {at[0], at[1], at[2], all.positive, at[3],
                                   0.5F,  0.99F, 0.1F,  {0.9F, 0.95F}};
    const mlpc_step steps[] = {
        {MLPC_STEP_DIVERGENCE, ROWS, width,
         .divergence = {at[0], all.tokens, all.positive, at[1], all.tokens, at[2], TOP, 0.3F, 2}},
        {MLPC_STEP_SQUARED_ERROR, ROWS, width, .error = {at[1], at[3], at[4], 0.3F}},
        {MLPC_STEP_SUM_SQUARES, blocks, all.floats, .adamw = adamw},
        {MLPC_STEP_ADAMW, blocks, all.floats, .adamw = adamw},
    };
    run_steps(run, &all, steps, MLPC_COUNT(steps));
}

static void recurrence(mlpc_parity_run *run) {
    mlpc_delta_net net = run->sizes->delta;
    const size_t rows = run->sizes->rows;
    const size_t counts[] = {rows * mlpc_delta_output_size(&net), rows * mlpc_delta_row_size(&net),
                             rows * mlpc_delta_channels(&net), net.value_heads};
    net.log_decays = mlpc_parity_run_floats(run, net.value_heads, -2, 1);
    net.step_biases = mlpc_parity_run_floats(run, net.value_heads, 0, 0.5F);
    net.norm = mlpc_parity_run_norm(run, net.value_size, false);
    mlpc_recurrence work = {run->backend, operations_of(run), &net, .rows = rows};
    work.kept = mlpc_parity_run_floats(run, mlpc_recurrence_kept_floats(&net, rows), 0, 1);
    work.scratch = mlpc_parity_run_floats(run, mlpc_recurrence_scratch_floats(&net, rows), 0, 1);
    work.projected = mlpc_parity_run_floats(run, counts[1], 0, 1);
    work.convolved = mlpc_parity_run_floats(run, counts[2], 0, 1);
    work.first_state =
        mlpc_parity_run_floats(run, net.key_size * mlpc_delta_output_size(&net), 0, 0.3F);
    work.errors = mlpc_parity_run_floats(run, rows * net.value_heads, 0, 1);
    float *out = mlpc_parity_run_floats(run, counts[0], 0, 1);
    float *gradients[5];
    for (size_t index = 0; index < MLPC_COUNT(gradients); index++) {
        gradients[index] = mlpc_parity_run_floats(run, counts[mlpc_min(index, 3)], 0, 1);
    }
    if (run->pool.failed || work.operations == NULL) {
        return;
    }
    mlpc_parity_run_record(run, mlpc_recurrence_forward(&work, out),
                           net.key_size * mlpc_delta_output_size(&net));
    mlpc_parity_run_record(run, work.errors, rows * net.value_heads);
    mlpc_parity_run_record(run, out, counts[0]);
    mlpc_recurrence_backward(&work,
                             (mlpc_recurrence_gradients){gradients[0], gradients[1], gradients[2],
                                                         gradients[3], gradients[4]});
    for (size_t index = 1; index < MLPC_COUNT(gradients); index++) {
        mlpc_parity_run_record(run, gradients[index], counts[mlpc_min(index, 3)]);
    }
}

const mlpc_parity_case mlpc_training_cases[] = {
    {"training's steps on rows", steps_on_rows, 0, 1e-4},
    {"losses and AdamW", losses, 0, 1e-4},
    {"DeltaNet's gradient", recurrence, 0, 1e-3},
    {0},
};
