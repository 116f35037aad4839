/* Steps on rows. Like its neighbours, it needs the words that distill/steps/all.h lists. */
#ifndef MLPC_DISTILL_STEPS_ROWS_H
#define MLPC_DISTILL_STEPS_ROWS_H

#include "distill/steps/jobs.h"

STEP float logistic(float x) {
    return 1 / (1 + exponential(-x));
}

STEP float silu_slope(float x, float gate) {
    return gate * (1 + x * (1 - gate));
}

STEP float dot_of(const float *left, const float *right, size_t count) {
    float sum = 0;
    SHARE_SUM(index, count, sum) {
        sum += left[index] * right[index];
    }
    return TOTAL(sum);
}

STEP float inverse_rms_of(const float *values, size_t count, float epsilon) {
    return 1 / sqrtf(dot_of(values, values, count) / (float)count + epsilon);
}

/* d_in = d_in × keep + RMSNorm's gradient. `d_in` may be `d_out`. */
STEP void norm_back(float *d_in, float keep, const float *d_out, const float *in,
                    const float *weights, float epsilon, size_t count) {
    const float scale = inverse_rms_of(in, count, epsilon);
    float along = 0;
    SHARE_SUM(index, count, along) {
        along += d_out[index] * weights[index] * in[index];
    }
    along = TOTAL(along) * scale * scale / (float)count;
    SHARE(index, count) {
        d_in[index] =
            keep * d_in[index] + scale * (d_out[index] * weights[index] - along * in[index]);
    }
}

STEP void step_norm_back(const mlpc_norm_step *job, size_t row, size_t width) {
    const size_t first = row * width;
    norm_back(job->d_in + first, 1, job->d_out + first, job->in + first, job->weights, job->epsilon,
              width);
}

STEP void step_gate(const mlpc_gate_step *job, size_t row, size_t width) {
    float *out = job->out + row * width;
    const float *gates = job->gates + row * width;
    const float linear = job->is_silu ? 1 : 0;
    SHARE(index, width) {
        out[index] = logistic(gates[index]) * (linear * gates[index] + (1 - linear));
    }
    if (job->factors != NULL) {
        const float *factors = job->factors + row * width;
        SHARE(index, width) {
            out[index] *= factors[index];
        }
    }
}

STEP void step_gate_back(const mlpc_gate_step *job, size_t row, size_t width) {
    const float *d_out = job->out + row * width;
    float *gates = job->gates + row * width;
    const float linear = job->is_silu ? 1 : 0;
    if (job->factors == NULL) {
        SHARE(index, width) {
            const float gate = logistic(gates[index]);
            const float height = linear * gates[index] + (1 - linear);
            gates[index] = d_out[index] * gate * (linear + height * (1 - gate));
        }
        return;
    }
    float *factors = job->factors + row * width;
    SHARE(index, width) {
        const float gate = logistic(gates[index]);
        const float height = linear * gates[index] + (1 - linear);
        gates[index] = d_out[index] * factors[index] * gate * (linear + height * (1 - gate));
        factors[index] = d_out[index] * gate * height;
    }
}

/* values = exp(scale × (values - the largest)) */
STEP void exponentiate(float *values, float scale, size_t count) {
    float largest = -INFINITY;
    SHARE_MAX(index, count, largest) {
        largest = values[index] > largest ? values[index] : largest;
    }
    largest = HIGHEST(largest);
    SHARE(index, count) {
        values[index] = exponential(scale * (values[index] - largest));
    }
}

STEP float sum_of(const float *values, size_t count) {
    float sum = 0;
    SHARE_SUM(index, count, sum) {
        sum += values[index];
    }
    return TOTAL(sum);
}

STEP void rescale(float *values, float factor, size_t count) {
    SHARE(index, count) {
        values[index] *= factor;
    }
}

STEP void clear(float *values, size_t count) {
    SHARE(index, count) {
        values[index] = 0;
    }
}

STEP void step_softmax(const mlpc_softmax_step *job, size_t group, size_t width) {
    float *values = job->values + group * width;
    const size_t seen = width - job->rows + group % job->rows + 1;
    if (job->until == NULL) {
        exponentiate(values, job->scale, seen);
    } else {
        const int32_t *until = job->until + group / job->rows / job->sharers * job->until_stride;
        const int32_t position = (int32_t)seen - 1;
        SHARE(index, seen) {
            values[index] = position < until[index] ? values[index] : -1e30F;
        }
        exponentiate(values, job->scale, seen);
        SHARE(index, seen) {
            values[index] = position < until[index] ? values[index] : 0;
        }
    }
    rescale(values, 1 / sum_of(values, seen), seen);
    clear(values + seen, width - seen);
}

STEP void step_softmax_back(const mlpc_softmax_step *job, size_t group, size_t width) {
    const float *values = job->values + group * width;
    float *d_values = job->d_values + group * width;
    const float mean = dot_of(values, d_values, width);
    const float scale = job->scale;
    SHARE(index, width) {
        d_values[index] = scale * values[index] * (d_values[index] - mean);
    }
}

STEP void step_blend(const mlpc_blend_step *job, size_t group, size_t size) {
    const float *recalled = job->recalled + group * size;
    for (size_t head = group * job->sharers; head < (group + 1) * job->sharers; head++) {
        const float gate = job->shares[group] * logistic(job->gates[head]);
        const float *exact = job->exact + head * size;
        float *out = job->out + head * size;
        SHARE(index, size) {
            out[index] = exact[index] + gate * (recalled[index] - exact[index]);
        }
    }
}

STEP void step_blend_back(const mlpc_blend_step *job, size_t group, size_t size) {
    const size_t first = group * job->sharers;
    const float share = job->shares[group];
    float *recalled = job->recalled + group * size;
    float *d_recalled = job->exact + first * size; /* once the first head is done with it */
    for (size_t head = first; head < first + job->sharers; head++) {
        const float opening = logistic(job->gates[head]);
        const float *exact = job->exact + head * size;
        const float keep = head > first ? 1 : 0;
        float *d_out = job->out + head * size;
        const float along = dot_of(d_out, recalled, size) - dot_of(d_out, exact, size);
        SHARE(index, size) {
            d_recalled[index] = keep * d_recalled[index] + share * opening * d_out[index];
            d_out[index] *= 1 - share * opening;
        }
        if (IS_LEADER) {
            job->gates[head] = along * share * opening * (1 - opening);
        }
    }
    SHARE(index, size) {
        recalled[index] = d_recalled[index];
    }
}

STEP void step_rotate_back(const mlpc_rotate_step *job, size_t group, size_t size) {
    const size_t row = group / (job->heads + job->kv_heads);
    const size_t head = group % (job->heads + job->kv_heads);
    const size_t first = (row * (job->heads + 2 * job->kv_heads) + head) * size;
    const size_t pairs = job->pairs;
    const float *cosines = job->rotations + row * 2 * pairs;
    float *d_head = job->d_qkv + first;
    SHARE(pair, pairs) {
        const float low = d_head[pair];
        const float high = d_head[pairs + pair];
        d_head[pair] = low * cosines[pair] + high * cosines[pairs + pair];
        d_head[pairs + pair] = high * cosines[pair] - low * cosines[pairs + pair];
    }
    const float *norm = head < job->heads ? job->norms[0] : job->norms[1];
    if (norm != NULL) {
        BARRIER();
        norm_back(d_head, 0, d_head, job->raw_qkv + first, norm, job->epsilon, size);
    }
}

STEP void step_convolve(const mlpc_convolve_step *job, size_t row, size_t width) {
    float *out = job->out + row * width;
    clear(out, width);
    for (size_t back = 0; back < job->taps && back <= job->past + row; back++) {
        const float *in = job->in + row * job->stride - back * job->stride;
        const float *filter = job->filters + (job->taps - 1 - back) * width;
        SHARE(index, width) {
            out[index] += filter[index] * in[index];
        }
    }
}

STEP void step_convolve_back(const mlpc_convolve_step *job, size_t group, size_t width) {
    const size_t first = group * MLPC_STEP_CHANNELS;
    const size_t count =
        width - first < MLPC_STEP_CHANNELS ? width - first : (size_t)MLPC_STEP_CHANNELS;
    for (size_t row = 0; row < job->rows; row++) {
        float *d_in = job->d_in + row * job->stride + first;
        clear(d_in, count);
        for (size_t ahead = 0; ahead < job->taps && row + ahead < job->rows; ahead++) {
            const float *d_out = job->out + (row + ahead) * width + first;
            const float *filter = job->filters + (job->taps - 1 - ahead) * width + first;
            SHARE(index, count) {
                d_in[index] += filter[index] * d_out[index];
            }
        }
        const float *d_own = job->out + row * width + first;
        for (size_t back = 0; job->d_filters != NULL && back < job->taps && back <= job->past + row;
             back++) {
            const float *in = job->in + row * job->stride + first - back * job->stride;
            float *d_filter = job->d_filters + (job->taps - 1 - back) * width + first;
            SHARE(index, count) {
                d_filter[index] += in[index] * d_own[index];
            }
        }
    }
}

STEP void step_match(const mlpc_match_step *job, size_t row, size_t width, bool goes_back) {
    const float *hidden = job->hidden + row * width;
    float *keys = job->keys + row * width;
    float *values = job->values + row * width;
    float *out = job->out + row * width;
    const float inverse_rms = inverse_rms_of(hidden, width, job->epsilon);
    const float scale = inverse_rms / sqrtf((float)width);
    const float product = dot_of(hidden, keys, width);
    const float gate = logistic(scale * product);
    if (!goes_back) {
        SHARE(index, width) {
            out[index] = gate * values[index];
        }
        return;
    }
    float *d_hidden = job->d_hidden + row * width;
    const float d_product = dot_of(out, values, width) * gate * (1 - gate) * scale;
    const float along = product * inverse_rms * inverse_rms / (float)width;
    SHARE(index, width) {
        d_hidden[index] = d_product * (keys[index] - along * hidden[index]);
        keys[index] = d_product * hidden[index];
        values[index] = gate * out[index];
    }
}

#endif
