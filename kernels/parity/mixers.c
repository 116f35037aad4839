/* The cases for a device's attention and Gated DeltaNet. */
#include "kernels/bounded.h"
#include "kernels/parity.h"

enum { PROMPT = 1, WINDOW = 2, F16 = 4, BLOCK = 9 };

static void rotation(mlpc_parity_run *run) {
    enum { ROWS = 2 };
    const mlpc_attention_shape *shape = &run->sizes->attention;
    const size_t count = ROWS * mlpc_attention_row_size(shape);
    const mlpc_norm norms[] = {mlpc_parity_run_norm(run, shape->head_size, false),
                               mlpc_parity_run_norm(run, shape->head_size, false)};
    const float *rotations = mlpc_parity_run_floats(run, shape->rotary_pairs * 2 * ROWS, 0, 0.7F);
    float *qkv = mlpc_parity_run_floats(run, count, 0, 1);
    if (!run->pool.failed) {
        run->backend->rotate(run->backend, qkv, NULL, rotations, shape, ROWS);
        run->backend->rotate(run->backend, qkv, norms, rotations, shape, ROWS);
        mlpc_parity_run_record(run, qkv, count);
    }
}

/* A sequence with `context` tokens, and room for `rows` more. It reads them with the fewest heads
 * and a window of one, since only their keys and values matter. */
static mlpc_row_span read_context(mlpc_parity_run *run, mlpc_attention_shape shape, size_t context,
                                  size_t rows) {
    enum { STEP = 70 };
    mlpc_backend *backend = run->backend;
    shape.heads = shape.kv_heads;
    shape.window = 1;
    mlpc_row_span span = {.capacity = context + rows};
    span.state =
        mlpc_parity_run_buffer(run, NULL, backend->attention_state_bytes(&shape, span.capacity));
    const size_t row_size = mlpc_attention_row_size(&shape);
    const float *qkv = mlpc_parity_run_floats(run, context * row_size, 0, 1);
    float *out = mlpc_parity_run_buffer(run, NULL, STEP * row_size * sizeof *out);
    for (; !run->pool.failed && span.position < context; span.position += span.rows) {
        span.rows = mlpc_min(STEP, context - span.position);
        backend->attend(backend, out, qkv + span.position * row_size, &shape, &span, 1);
    }
    return span;
}

/* One step of a long sequence; and then more rows of it, beside some of one that began as a copy of
 * its start. */
static void attention(mlpc_parity_run *run) {
    mlpc_backend *backend = run->backend;
    const size_t context = run->sizes->context / (run->variant & PROMPT ? 2 : 1);
    const size_t rows = run->variant & PROMPT ? run->sizes->rows : BLOCK;
    mlpc_attention_shape shape = run->sizes->attention;
    shape.window = run->variant & WINDOW ? context / 3 : 0;
    shape.has_f16_state = run->variant & F16;
    shape.head_size = mlpc_round_up(shape.head_size, run->variant & WINDOW ? 4 : 1);
    const size_t width = shape.heads * shape.head_size;
    const size_t row_size = mlpc_attention_row_size(&shape);
    const float *qkv = mlpc_parity_run_floats(run, (1 + rows + BLOCK) * row_size, 0, 1.5F);
    float *out = mlpc_parity_run_floats(run, (rows + BLOCK) * width, 0, 1);
    mlpc_row_span spans[] = {
        read_context(run, shape, context, 1 + rows),
        {.capacity = context, .position = 60, .first_row = rows, .rows = BLOCK}};
    spans[1].state =
        mlpc_parity_run_buffer(run, NULL, backend->attention_state_bytes(&shape, context));
    if (run->pool.failed) {
        return;
    }
    spans[0].rows = 1;
    backend->attend(backend, out, qkv, &shape, spans, 1);
    mlpc_parity_run_record(run, out, width);
    spans[0].position = spans[1].position;
    backend->copy_attention_state(backend, &shape, &spans[1], &spans[0]);
    spans[0].position = context + 1;
    spans[0].rows = rows;
    backend->attend(backend, out, qkv + row_size, &shape, spans, MLPC_COUNT(spans));
    mlpc_parity_run_record(run, out, rows * width);
    mlpc_parity_run_record(run, out + rows * width, BLOCK * width);
}

static void full_attention(mlpc_parity_run *run) {
    const size_t rows = run->sizes->rows;
    const mlpc_attention_shape shape = {
        .heads = 3, .kv_heads = 3, .head_size = run->sizes->attention.head_size / 2 + 1};
    const size_t count = rows * shape.heads * shape.head_size;
    const float *qkv = mlpc_parity_run_floats(run, 3 * count, 0, 1);
    float *out = mlpc_parity_run_floats(run, count, 0, 1);
    if (!run->pool.failed) {
        run->backend->attend_all(run->backend, out, qkv, &shape, rows);
        mlpc_parity_run_record(run, out, count);
    }
}

/* A step, a prompt, and a block of drafts. */
static void delta_net(mlpc_parity_run *run) {
    const size_t prompt = run->sizes->rows;
    const size_t rows = 1 + prompt + BLOCK;
    mlpc_delta_net net = run->sizes->delta;
    const size_t state_floats = mlpc_delta_state_floats(&net);
    net.filters = mlpc_parity_run_floats(run, net.taps * mlpc_delta_channels(&net), 0, 0.5F);
    net.log_decays = mlpc_parity_run_floats(run, net.value_heads, -2, 1);
    net.step_biases = mlpc_parity_run_floats(run, net.value_heads, 0, 0.5F);
    net.norm = mlpc_parity_run_norm(run, net.value_size, false);
    const float *in = mlpc_parity_run_floats(run, rows * mlpc_delta_row_size(&net), 0, 1);
    float *out = mlpc_parity_run_floats(run, rows * mlpc_delta_output_size(&net), 0, 1);
    float *scratch = mlpc_parity_run_floats(run, rows * mlpc_delta_channels(&net), 0, 1);
    float *states = mlpc_parity_run_floats(run, 3 * state_floats, 0, 0.3F);
    if (run->pool.failed) {
        return;
    }
    const mlpc_row_span spans[] = {
        {.state = states, .position = 6, .rows = 1},
        {.state = states + state_floats, .position = 3, .first_row = 1, .rows = prompt},
        {.state = states + 2 * state_floats,
         .position = 1,
         .first_row = 1 + prompt,
         .rows = BLOCK}};
    run->backend->recur(run->backend, out, scratch, in, &net, spans, MLPC_COUNT(spans));
    mlpc_parity_run_record(run, out, rows * mlpc_delta_output_size(&net));
    mlpc_parity_run_record(run, states, 3 * state_floats);
    mlpc_parity_run_record(run, scratch, rows * mlpc_delta_channels(&net));
}

/* A prompt that fills the stores of all heads but the last; a block of drafts, of which most are
 * taken back; and other rows in their place. */
static void bounded_attention(mlpc_parity_run *run) {
    /* The sequence begins with pairs of zeros, more than a block of threads takes at once. */
    enum { BLANK = 260, PROMPT_ROWS = 7, DRAFTS = 3, ROWS = PROMPT_ROWS + 2 * DRAFTS };
    mlpc_backend *backend = run->backend;
    mlpc_bounded_shape shape = {run->sizes->attention, .first = 1, .window = 2};
    const size_t kv_heads = shape.attention.kv_heads;
    const size_t size = shape.attention.head_size;
    const size_t width = shape.attention.heads * size;
    const size_t row_size = mlpc_attention_row_size(&shape.attention);
    size_t *stores = MLPC_NEW(&run->pool, size_t, kv_heads);
    for (size_t head = 0; stores != NULL && head < kv_heads; head++) {
        stores[head] = head + 1 < kv_heads ? 2 + head : BLANK + ROWS;
    }
    shape.stores = stores;
    shape.attention.has_f16_state = run->variant & F16;
    const float *in = mlpc_parity_run_floats(run, ROWS * row_size, 0, 1.5F);
    float *out = mlpc_parity_run_floats(run, PROMPT_ROWS * width, 0, 1);
    if (stores == NULL || run->pool.failed) {
        return;
    }
    mlpc_row_span span = {.capacity = BLANK + ROWS, .position = BLANK};
    span.state = mlpc_parity_run_buffer(run, NULL,
                                        mlpc_bounded_state_bytes(&shape, kv_heads, span.capacity));
    span.undo = mlpc_parity_run_buffer(run, NULL, mlpc_bounded_log_bytes(&shape, PROMPT_ROWS));
    for (size_t done = 0; !run->pool.failed && done<ROWS; done += done> 0 ? DRAFTS : PROMPT_ROWS) {
        const float *own = in + done * row_size;
        span.rows = done > 0 ? DRAFTS : PROMPT_ROWS;
        backend->attend_bounded(
            backend, &shape,
            &(mlpc_bounded_call){out, own, own + 1, own + 2, own + 3, kv_heads * size, &span, 1});
        mlpc_parity_run_record(run, out, span.rows * width);
        span.rows = done > 0 ? 1 : span.rows;
        backend->restore_pairs(backend, &shape, &span);
        span.position += span.rows;
    }
}

/* A prompt's attention takes its operands in BF16. */
const mlpc_parity_case mlpc_mixer_cases[] = {
    {"rotation", rotation, 0, 1e-4},
    {"attention in decoding", attention, 0, 1e-4},
    {"decoding in a window, with F16 keys", attention, WINDOW | F16, 1e-4},
    {"attention in a prompt", attention, PROMPT, 2e-2},
    {"a prompt in a window, with F16 keys", attention, PROMPT | WINDOW | F16, 2e-2},
    {"full attention", full_attention, 0, 1e-4},
    {"Gated DeltaNet", delta_net, 0, 1e-4},
    {"bounded attention", bounded_attention, 0, 1e-4},
    {"bounded attention, with F16 keys", bounded_attention, F16, 1e-4},
    {0},
};
