/* The gated delta rule and its gradient. With decay a, rate b and change u,
 *
 *     u = b (v - a Sᵀk),   S ← a S + k uᵀ,   o = Sᵀq.
 *
 * No token's state is stored. One sweep goes back with the state's gradient D, which needs only u.
 * A second goes forward and makes the states again, for the parts of d_q and d_k that need them.
 * The decay would need both at once, but expanding ⟨D, S⟩ for neighbouring tokens gives d(log a) =
 * Σ (d_o · o - d_v · v), over this token and all later ones. */
#ifndef MLPC_DISTILL_STEPS_RECURRENCE_H
#define MLPC_DISTILL_STEPS_RECURRENCE_H

#include "distill/steps/rows.h"

#define LENGTH_EPSILON 1e-6F

/* Where one head's token lies in each kind of array, and its scalars. */
typedef struct token_place {
    size_t query; /* in `convolved`; its key is `keys` further on */
    size_t keys;
    size_t value;
    size_t gate; /* in `projected`; its decay's logit is value_heads after its rate's */
    size_t rate_logit;
    size_t unit;
    size_t out;
    float step_logit;
    float log_decay;
    float decay;
    float rate;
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
    at.unit = (row * job->value_heads + head) * 2 * job->key_size;
    at.out = row * outputs + head * size;
    at.step_logit = job->projected[at.rate_logit + job->value_heads] + job->step_biases[head];
    const float softplus = fmaxf(at.step_logit, 0) + log1pf(expf(-fabsf(at.step_logit)));
    at.log_decay = -expf(job->log_decays[head]) * softplus;
    at.decay = expf(at.log_decay);
    at.rate = logistic(job->projected[at.rate_logit]);
    return at;
}

STEP void set_length(float *out, const float *in, float length, size_t count) {
    const float scale = length / sqrtf(dot_of(in, in, count) + LENGTH_EPSILON);
    SHARE(index, count) {
        out[index] = in[index] * scale;
    }
}

/* A thread keeps to its columns of the state. */
STEP void clear_state(float *state, size_t key_size, size_t size) {
    for (size_t line = 0; line < key_size; line++) {
        clear(state + line * size, size);
    }
}

STEP void advance(const mlpc_recur_step *job, const token_place *at, float *state, size_t size) {
    const float *query = job->units + at->unit;
    const float *key = query + job->key_size;
    const float *value = job->convolved + at->value;
    float *change = job->changes + at->out;
    float *result = job->results + at->out;
    const float decay = at->decay;
    const float rate = at->rate;
    clear(change, size);
    clear(result, size);
    for (size_t line = 0; line < job->key_size; line++) {
        const float *cells = state + line * size;
        const float weight = key[line];
        SHARE(column, size) {
            change[column] += weight * cells[column];
        }
    }
    SHARE(column, size) {
        change[column] = rate * (value[column] - decay * change[column]);
    }
    for (size_t line = 0; line < job->key_size; line++) {
        float *cells = state + line * size;
        const float written = key[line];
        const float read = query[line];
        SHARE(column, size) {
            cells[column] = decay * cells[column] + written * change[column];
            result[column] += read * cells[column];
        }
    }
}

STEP void step_recur(const mlpc_recur_step *job, size_t head, size_t size) {
    const size_t key_size = job->key_size;
    float *state = job->states + head * key_size * size;
    clear_state(state, key_size, size);
    for (size_t row = 0; row < job->rows; row++) {
        const token_place at = place_of(job, head, row, size);
        const float *query = job->convolved + at.query;
        set_length(job->units + at.unit, query, 1 / sqrtf((float)key_size), key_size);
        set_length(job->units + at.unit + key_size, query + at.keys, 1, key_size);
        BARRIER(); /* the key is whole */
        advance(job, &at, state, size);
        const float *result = job->results + at.out;
        const float *gates = job->projected + at.gate;
        const float *norm = job->norm;
        float *out = job->out + at.out;
        const float scale = inverse_rms_of(result, size, job->epsilon);
        SHARE(column, size) {
            out[column] =
                gates[column] * logistic(gates[column]) * result[column] * scale * norm[column];
        }
    }
}

/* Turns the gradient of a head's output into that of its result. */
STEP void output_back(const mlpc_recur_step *job, const token_place *at, size_t size) {
    const float *result = job->results + at->out;
    const float *gates = job->projected + at->gate;
    const float *norm = job->norm;
    float *d_gates = job->d_projected + at->gate;
    float *d_out = job->out + at->out;
    const float scale = inverse_rms_of(result, size, job->epsilon);
    SHARE(column, size) {
        const float gate = logistic(gates[column]);
        d_gates[column] =
            d_out[column] * result[column] * scale * norm[column] * silu_slope(gates[column], gate);
        d_out[column] *= gates[column] * gate;
    }
    norm_back(d_out, 0, d_out, result, norm, job->epsilon, size);
}

/* Takes the state's gradient back over one token, and leaves d_v and the first part of d_k. */
STEP void retreat(const mlpc_recur_step *job, const token_place *at, float *d_state, size_t size) {
    const size_t key_size = job->key_size;
    const float *query = job->units + at->unit;
    const float *key = query + key_size;
    const float *change = job->changes + at->out;
    const float *d_result = job->out + at->out;
    float *d_value = job->d_convolved + at->value;
    const float decay = at->decay;
    clear(d_value, size);
    for (size_t line = 0; line < key_size; line++) {
        float *cells = d_state + line * size;
        const float read = query[line];
        const float written = at->rate * key[line];
        SHARE(column, size) {
            cells[column] += read * d_result[column];
            d_value[column] += written * cells[column];
        }
    }
    BARRIER(); /* threads turn from columns to lines */
    EACH_LINE(line, key_size) {
        const float *cells = d_state + line * size;
        float sum = 0;
        ALONG_LINE(column, size, sum) {
            sum += cells[column] * change[column];
        }
        job->d_units[at->unit + key_size + line] = sum;
    }
    BARRIER(); /* and back */
    for (size_t line = 0; line < key_size; line++) {
        float *cells = d_state + line * size;
        const float written = key[line];
        SHARE(column, size) {
            cells[column] = decay * (cells[column] - written * d_value[column]);
        }
    }
}

/* As `advance`, with a thread for each line, to finish d_q and d_k. */
STEP void advance_again(const mlpc_recur_step *job, const token_place *at, float *state,
                        size_t size) {
    const float *change = job->changes + at->out;
    const float *d_result = job->out + at->out;
    const float *d_value = job->d_convolved + at->value;
    const float decay = at->decay;
    EACH_LINE(line, job->key_size) {
        float *cells = state + line * size;
        const float written = job->units[at->unit + job->key_size + line];
        float recalled = 0;
        ALONG_LINE(column, size, recalled) {
            recalled += cells[column] * d_value[column];
        }
        float read = 0;
        ALONG_LINE(column, size, read) {
            cells[column] = decay * cells[column] + written * change[column];
            read += cells[column] * d_result[column];
        }
        job->d_units[at->unit + line] = read;
        job->d_units[at->unit + job->key_size + line] -= decay * recalled;
    }
}

STEP void step_recur_back(const mlpc_recur_step *job, size_t head, size_t size) {
    float *state = job->states + head * job->key_size * size;
    float d_log_decay = 0;
    float d_log_scale = 0;
    float d_bias = 0;
    clear_state(state, job->key_size, size);
    for (size_t row = job->rows; row-- > 0;) {
        const token_place at = place_of(job, head, row, size);
        output_back(job, &at, size);
        retreat(job, &at, state, size);
        const float *d_value = job->d_convolved + at.value;
        d_log_decay += dot_of(job->out + at.out, job->results + at.out, size) -
                       dot_of(d_value, job->convolved + at.value, size);
        const float d_step = -d_log_decay * expf(job->log_decays[head]) * logistic(at.step_logit);
        const float along_change = dot_of(d_value, job->changes + at.out, size);
        d_log_scale += d_log_decay * at.log_decay;
        d_bias += d_step;
        if (IS_LEADER) {
            job->d_projected[at.rate_logit] = along_change * (1 - at.rate) / fmaxf(at.rate, 1e-30F);
            job->d_projected[at.rate_logit + job->value_heads] = d_step;
        }
    }
    if (IS_LEADER && job->d_log_decays != NULL) {
        job->d_log_decays[head] += d_log_scale;
        job->d_step_biases[head] += d_bias;
    }
    clear_state(state, job->key_size, size);
    BARRIER(); /* threads turn from columns to lines */
    for (size_t row = 0; row < job->rows; row++) {
        const token_place at = place_of(job, head, row, size);
        advance_again(job, &at, state, size);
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
        const float *d_unit = job->d_units + at.unit + (2 * sharer + is_key) * key_size;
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

#endif
