/* The steps between the products of distill/recurrence.c. */
#ifndef MLPC_DISTILL_STEPS_RECURRENCE_H
#define MLPC_DISTILL_STEPS_RECURRENCE_H

#include "distill/steps/rows.h"

#define LENGTH_EPSILON 1e-6F
/* Less than this is taken as nothing, since its products would be subnormal, and slow. */
#define LEAST_FACTOR 1e-10F
#define CHUNK ((size_t)MLPC_STEP_CHUNK)

/* Where one head's token lies in each kind of array. */
typedef struct token_place {
    size_t query; /* in `convolved`; its key is `keys` further on */
    size_t keys;
    size_t value;
    size_t gate; /* in `projected`; its decay's logit is value_heads after its rate's */
    size_t rate_logit;
    size_t out;
    size_t item;
    size_t token; /* in its chunk */
} token_place;

STEP token_place place_of(const mlpc_recur_step *job, size_t head, size_t row, size_t size) {
    token_place at;
    const size_t outputs = job->value_heads * size;
    at.keys = job->key_heads * job->key_size;
    const size_t channels = 2 * at.keys + outputs;
    const size_t gates = row * (channels + outputs + 2 * job->value_heads) + channels;
    at.query = row * channels + head / (job->value_heads / job->key_heads) * job->key_size;
    at.value = row * channels + 2 * at.keys + head * size;
    at.gate = gates + head * size;
    at.rate_logit = gates + outputs + head;
    at.out = row * outputs + head * size;
    at.item = row / CHUNK * job->value_heads + head;
    at.token = row % CHUNK;
    return at;
}

/* In an array whose items have `parts` × CHUNK lines. */
STEP float *line_of(float *array, const token_place *at, size_t parts, size_t part, size_t width) {
    return array + ((at->item * parts + part) * CHUNK + at->token) * width;
}

STEP float step_logit(const mlpc_recur_step *job, const token_place *at, size_t head) {
    return job->projected[at->rate_logit + job->value_heads] + job->step_biases[head];
}

STEP float log_decay_of(const mlpc_recur_step *job, const token_place *at, size_t head) {
    const float logit = step_logit(job, at, head);
    return -expf(job->log_decays[head]) * (fmaxf(logit, 0) + log1pf(expf(-fabsf(logit))));
}

STEP float unless_tiny(float factor) {
    return fabsf(factor) < LEAST_FACTOR ? 0 : factor;
}

STEP float decay_by(float log) {
    return unless_tiny(exponential(log));
}

STEP void write_scaled(float *out, const float *in, float factor, size_t count) {
    SHARE(index, count) {
        out[index] = in[index] * factor;
    }
}

/* Rows past the end decay nothing, and write nothing. */
STEP void write_scalars(const mlpc_recur_step *job, size_t item, size_t size) {
    const size_t head = item % job->value_heads;
    float *logs = job->scalars + item * 2 * CHUNK;
    EACH_LINE(token, CHUNK) {
        const size_t row = item / job->value_heads * CHUNK + token;
        const token_place at = place_of(job, head, row, size);
        logs[token] = row < job->rows ? log_decay_of(job, &at, head) : 0;
        logs[CHUNK + token] = row < job->rows ? logistic(job->projected[at.rate_logit]) : 0;
    }
    BARRIER(); /* each token has its own */
    for (size_t token = 1; IS_LEADER && token < CHUNK; token++) {
        logs[token] += logs[token - 1];
    }
    BARRIER(); /* and now their sums */
}

STEP void step_chunk_inputs(const mlpc_recur_step *job, size_t item, size_t size) {
    const size_t key_size = job->key_size;
    const float *logs = job->scalars + item * 2 * CHUNK;
    write_scalars(job, item, size);
    for (size_t token = 0; token < CHUNK; token++) {
        const size_t row = item / job->value_heads * CHUNK + token;
        const float kept = row < job->rows ? 1.0F : 0.0F;
        token_place at =
            place_of(job, item % job->value_heads, row < job->rows ? row : job->rows - 1, size);
        at.token = token;
        const float *query = job->convolved + at.query;
        const float *key = query + at.keys;
        const float query_scale =
            kept / sqrtf((dot_of(query, query, key_size) + LENGTH_EPSILON) * (float)key_size);
        const float key_scale = kept / sqrtf(dot_of(key, key, key_size) + LENGTH_EPSILON);
        const float since_start = decay_by(logs[token]);
        const float until_end = decay_by(logs[CHUNK - 1] - logs[token]);
        write_scaled(line_of(job->units, &at, 2, 0, key_size), query, query_scale, key_size);
        write_scaled(line_of(job->units, &at, 2, 1, key_size), key, key_scale, key_size);
        write_scaled(line_of(job->decayed, &at, 3, 0, key_size), query, since_start * query_scale,
                     key_size);
        write_scaled(line_of(job->decayed, &at, 3, 1, key_size), key, -since_start * key_scale,
                     key_size);
        write_scaled(line_of(job->decayed, &at, 3, 2, key_size), key, until_end * key_scale,
                     key_size);
        write_scaled(line_of(job->residuals, &at, 1, 0, size), job->convolved + at.value, kept,
                     size);
    }
}

/* Multiplies both matrices of `pairs` by D, and the second, without its diagonal, also by `sign`.
 */
STEP void decay_pairs(float *pairs, const float *logs, float sign) {
    for (size_t row = 0; row < CHUNK; row++) {
        float *first = pairs + row * CHUNK;
        float *second = first + CHUNK * CHUNK;
        const float own = logs[row];
        const int diagonal = (int)row;
        SHARE(column, CHUNK) {
            const float decay = decay_by(own - logs[column]);
            first[column] *= (int)column <= diagonal ? decay : 0;
            second[column] *= (int)column < diagonal ? sign * decay : 0;
        }
    }
}

/* Forward substitution, in which a thread keeps to its columns. */
STEP void step_chunk_solve(const mlpc_recur_step *job, size_t item) {
    const float *logs = job->scalars + item * 2 * CHUNK;
    float *pairs = job->pairs + item * 2 * CHUNK * CHUNK;
    float *inverse = job->inverses + item * CHUNK * CHUNK;
    decay_pairs(pairs, logs, 1);
    BARRIER(); /* the matrix is whole */
    for (size_t row = 0; row < CHUNK; row++) {
        const float rate = logs[CHUNK + row];
        float *own = inverse + row * CHUNK;
        SHARE(column, CHUNK) {
            own[column] = column == row ? 1.0F : 0.0F;
        }
        for (size_t earlier = 0; earlier < row; earlier++) {
            const float factor = pairs[(CHUNK + row) * CHUNK + earlier];
            SHARE(column, CHUNK) {
                own[column] -= factor * inverse[earlier * CHUNK + column];
            }
        }
        SHARE(column, CHUNK) {
            own[column] = unless_tiny(rate * own[column]);
        }
    }
}

STEP void step_carry(const mlpc_carry_step *job, size_t head, size_t count) {
    if (job->from == NULL) {
        clear(job->to + head * count, count);
    } else {
        write_scaled(job->to + head * count, job->from + head * count,
                     decay_by(job->scalars[head * 2 * CHUNK + CHUNK - 1]), count);
    }
}

STEP void step_outputs(const mlpc_recur_step *job, const token_place *at, size_t size) {
    const float *result = line_of(job->results, at, 1, 0, size);
    const float *gates = job->projected + at->gate;
    const float *norm = job->norm;
    float *out = job->out + at->out;
    const float scale = inverse_rms_of(result, size, job->epsilon);
    SHARE(column, size) {
        out[column] =
            gates[column] * logistic(gates[column]) * result[column] * scale * norm[column];
    }
    if (job->errors != NULL) {
        const float *change = line_of(job->changes, at, 1, 0, size);
        const float rate = logistic(job->projected[at->rate_logit]);
        const float squares = dot_of(change, change, size);
        if (IS_LEADER) {
            job->errors[at->out / size] = squares / fmaxf(rate * rate, 1e-30F);
        }
    }
}

/* Turns the gradient of a head's output into that of its result. */
STEP void step_outputs_back(const mlpc_recur_step *job, const token_place *at, bool is_real,
                            size_t size) {
    float *d_result = line_of(job->gradients, at, 2, 0, size);
    if (!is_real) {
        clear(d_result, size);
        return;
    }
    const float *result = line_of(job->results, at, 1, 0, size);
    const float *gates = job->projected + at->gate;
    const float *norm = job->norm;
    const float *d_out = job->out + at->out;
    float *d_gates = job->d_projected + at->gate;
    const float scale = inverse_rms_of(result, size, job->epsilon);
    SHARE(column, size) {
        const float gate = logistic(gates[column]);
        d_gates[column] =
            d_out[column] * result[column] * scale * norm[column] * silu_slope(gates[column], gate);
        d_result[column] = d_out[column] * gates[column] * gate;
    }
    norm_back(d_result, 0, d_result, result, norm, job->epsilon, size);
}

STEP void step_chunk_back(const mlpc_recur_step *job, size_t item) {
    const size_t key_size = job->key_size;
    const size_t part = CHUNK * key_size;
    const float *logs = job->scalars + item * 2 * CHUNK;
    decay_pairs(job->d_pairs + item * 2 * CHUNK * CHUNK, logs, -1);
    for (size_t token = 0; token < CHUNK; token++) {
        float *d_query = job->d_units + item * 3 * part + token * key_size;
        const float since_start = decay_by(logs[token]);
        const float until_end = decay_by(logs[CHUNK - 1] - logs[token]);
        SHARE(index, key_size) {
            d_query[index] *= since_start;
            d_query[part + index] =
                until_end * d_query[2 * part + index] - since_start * d_query[part + index];
        }
    }
}

/* Also the rate's gradient, and in the decay's place this token's term of that. */
STEP void step_values_back(const mlpc_recur_step *job, const token_place *at, size_t size) {
    const float *d_result = line_of(job->gradients, at, 2, 0, size);
    const float *d_value = line_of(job->gradients, at, 2, 1, size);
    const float rate = logistic(job->projected[at->rate_logit]);
    write_scaled(job->d_convolved + at->value, d_value, 1, size);
    const float term = dot_of(d_result, line_of(job->results, at, 1, 0, size), size) -
                       dot_of(d_value, job->convolved + at->value, size);
    const float along_change = dot_of(d_value, line_of(job->changes, at, 1, 0, size), size);
    if (IS_LEADER) {
        job->d_projected[at->rate_logit] = along_change * (1 - rate) / fmaxf(rate, 1e-30F);
        job->d_projected[at->rate_logit + job->value_heads] = term;
    }
}

STEP void step_decays_back(const mlpc_recur_step *job, size_t head, size_t size) {
    float *d_logits = job->d_projected + job->value_heads;
    float later = 0;
    for (size_t row = job->rows; IS_LEADER && row-- > 0;) {
        float *term = d_logits + place_of(job, head, row, size).rate_logit;
        *term = later += *term;
    }
    BARRIER(); /* each token has the gradient of its log decay */
    float d_log_scale = 0;
    float d_bias = 0;
    EACH_LINE(row, job->rows) {
        const token_place at = place_of(job, head, row, size);
        float *d_logit = d_logits + at.rate_logit;
        d_log_scale += *d_logit * log_decay_of(job, &at, head);
        *d_logit *= -expf(job->log_decays[head]) * logistic(step_logit(job, &at, head));
        d_bias += *d_logit;
    }
    d_log_scale = TOTAL(d_log_scale);
    d_bias = TOTAL(d_bias);
    if (IS_LEADER && job->d_log_decays != NULL) {
        job->d_log_decays[head] += d_log_scale;
        job->d_step_biases[head] += d_bias;
    }
}

/* Sums over the value heads that share a query or a key, and undoes the setting of its length. */
STEP void step_keys_back(const mlpc_recur_step *job, size_t group, size_t size) {
    const size_t key_size = job->key_size;
    const size_t sharers = job->value_heads / job->key_heads;
    const size_t is_key = group % 2;
    const token_place at =
        place_of(job, group / 2 % job->key_heads * sharers, group / 2 / job->key_heads, size);
    const float *in = job->convolved + at.query + is_key * at.keys;
    float *d_in = job->d_convolved + at.query + is_key * at.keys;
    clear(d_in, key_size);
    for (size_t sharer = 0; sharer < sharers; sharer++) {
        const float *d_unit = line_of(job->d_units, &at, 3, 3 * sharer + is_key, key_size);
        SHARE(index, key_size) {
            d_in[index] += d_unit[index];
        }
    }
    const float energy = dot_of(in, in, key_size) + LENGTH_EPSILON;
    const float along = dot_of(d_in, in, key_size) / energy;
    const float scale = 1 / sqrtf(energy * (is_key ? 1 : (float)key_size));
    SHARE(index, key_size) {
        d_in[index] = scale * (d_in[index] - along * in[index]);
    }
}

STEP void run_recurrence_group(const mlpc_step *step, size_t group) {
    const mlpc_recur_step *job = &step->recur;
    const size_t size = step->width;
    if (step->kind == MLPC_STEP_CARRY) {
        step_carry(&step->carry, group, size);
        return;
    }
    const size_t row = group / job->value_heads;
    const token_place at = place_of(job, group % job->value_heads, row, size);
    switch (step->kind) {
    case MLPC_STEP_CHUNK_INPUTS:
        step_chunk_inputs(job, group, size);
        break;
    case MLPC_STEP_CHUNK_SOLVE:
        step_chunk_solve(job, group);
        break;
    case MLPC_STEP_CHUNK_BACK:
        step_chunk_back(job, group);
        break;
    case MLPC_STEP_OUTPUTS:
        step_outputs(job, &at, size);
        break;
    case MLPC_STEP_OUTPUTS_BACK:
        step_outputs_back(job, &at, row < job->rows, size);
        break;
    case MLPC_STEP_VALUES_BACK:
        step_values_back(job, &at, size);
        break;
    case MLPC_STEP_DECAYS_BACK:
        step_decays_back(job, group, size);
        break;
    default:
        step_keys_back(job, group, size);
    }
}

#endif
