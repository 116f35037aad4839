/* The losses, and AdamW. */
#ifndef MLPC_DISTILL_STEPS_LEARNING_H
#define MLPC_DISTILL_STEPS_LEARNING_H

#include "distill/steps/rows.h"

#define SMALLEST_CHANCE 1e-30F
#define ADAMW_EPSILON 1e-12F

STEP void step_squared_error(const mlpc_error_step *job, size_t row, size_t width) {
    float *values = job->values + row * width;
    const float *targets = job->targets + row * width;
    SHARE(index, width) {
        values[index] -= targets[index];
    }
    const float loss = dot_of(values, values, width);
    rescale(values, 2 * job->weight, width);
    if (IS_LEADER) {
        job->losses[row] = loss;
    }
}

/* A NaN stays one. */
STEP float at_least(float value, float least) {
    return value < least ? least : value;
}

STEP float surprise(float teacher, float student) {
    return teacher * logf(at_least(teacher, SMALLEST_CHANCE) / at_least(student, SMALLEST_CHANCE));
}

/* The likeliest tokens are taken out of the row, so that what the others hold is a sum of its own,
 * and not a difference of large ones. */
STEP void step_divergence(const mlpc_divergence_step *job, size_t row, size_t width) {
    float *values = job->logits + row * width;
    const int32_t *tokens = job->tokens + row * job->top;
    const float *chances = job->chances + row * job->top;
    float *taken = job->scratch + row * job->top;
    const int32_t next = job->next[row];
    const float entropy_weight = next < 0 ? 0 : job->entropy_weight;
    exponentiate(values, 1, width);
    BARRIER(); /* all are written */
    const float of_next = next < 0 ? 1 : values[next];
    BARRIER(); /* all have read it */
    EACH_LINE(index, job->top) {
        taken[index] = values[tokens[index]];
        values[tokens[index]] = 0;
    }
    BARRIER(); /* they are out */
    const float rest = sum_of(values, width);
    const float whole = rest + sum_of(taken, job->top);
    const float teachers_rest = job->top < width ? at_least(1 - sum_of(chances, job->top), 0) : 0;
    const float scale = job->weight * (1 + entropy_weight) / whole;
    rescale(values, scale - job->weight * teachers_rest / at_least(rest, SMALLEST_CHANCE), width);
    BARRIER(); /* before they are put back */
    float loss = 0;
    EACH_LINE(index, job->top) {
        loss += surprise(chances[index], taken[index] / whole);
        values[tokens[index]] = scale * taken[index] - job->weight * chances[index];
    }
    loss = TOTAL(loss);
    if (IS_LEADER) {
        values[next < 0 ? 0 : next] -= job->weight * entropy_weight;
        job->losses[row] = loss + surprise(teachers_rest, rest / whole) +
                           entropy_weight * surprise(1, of_next / whole);
    }
}

STEP size_t block_size(size_t group, size_t count) {
    const size_t left = count - group * MLPC_STEP_BLOCK;
    return left < MLPC_STEP_BLOCK ? left : (size_t)MLPC_STEP_BLOCK;
}

STEP void step_sum_squares(const mlpc_adamw_step *job, size_t group, size_t count) {
    const float *gradient = job->gradient + group * MLPC_STEP_BLOCK;
    const float sum = dot_of(gradient, gradient, block_size(group, count));
    if (IS_LEADER) {
        job->sums[group] = sum;
    }
}

STEP void step_adamw(const mlpc_adamw_step *shared, size_t group, size_t count) {
    const mlpc_adamw_step job = *shared;
    const size_t first = group * MLPC_STEP_BLOCK;
    const size_t size = block_size(group, count);
    SHARE(offset, size) {
        const size_t index = first + offset;
        const float gradient = job.clipping * job.gradient[index];
        const float mean = job.betas[0] * job.means[index] + (1 - job.betas[0]) * gradient;
        const float square =
            job.betas[1] * job.squares[index] + (1 - job.betas[1]) * gradient * gradient;
        job.values[index] =
            job.keep * job.values[index] - job.rate * mean / (sqrtf(square) + ADAMW_EPSILON);
        job.means[index] = mean;
        job.squares[index] = square;
        job.gradient[index] = 0;
    }
}

#endif
