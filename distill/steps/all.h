/* One group of any step. Whoever includes this first says what these words mean on its machine:
 *
 *   STEP                          begins a function
 *   SHARE(index, count)           a loop that the lanes of a vector, or a block's threads, share.
 *                                 An index always falls to the same thread
 *   SHARE_SUM, SHARE_MAX          the same, with a variable to reduce, as the third argument
 *   TOTAL(sum), HIGHEST(value)    that variable, over all threads. They are barriers too
 *   EACH_LINE(index, count)       as SHARE, but not for the lanes of a vector
 *   BARRIER(), IS_LEADER, exponential(x) */
#ifndef MLPC_DISTILL_STEPS_ALL_H
#define MLPC_DISTILL_STEPS_ALL_H

#include "distill/steps/learning.h"
#include "distill/steps/recurrence.h"

STEP void run_group(const mlpc_step *step, size_t group) {
    const size_t width = step->width;
    switch (step->kind) {
    case MLPC_STEP_NORM_BACK:
        step_norm_back(&step->norm, group, width);
        break;
    case MLPC_STEP_GATE:
        step_gate(&step->gate, group, width);
        break;
    case MLPC_STEP_GATE_BACK:
        step_gate_back(&step->gate, group, width);
        break;
    case MLPC_STEP_SOFTMAX:
        step_softmax(&step->softmax, group, width);
        break;
    case MLPC_STEP_SOFTMAX_BACK:
        step_softmax_back(&step->softmax, group, width);
        break;
    case MLPC_STEP_BLEND:
        step_blend(&step->blend, group, width);
        break;
    case MLPC_STEP_BLEND_BACK:
        step_blend_back(&step->blend, group, width);
        break;
    case MLPC_STEP_ROTATE_BACK:
        step_rotate_back(&step->rotate, group, width);
        break;
    case MLPC_STEP_CONVOLVE:
        step_convolve(&step->convolve, group, width);
        break;
    case MLPC_STEP_CONVOLVE_BACK:
        step_convolve_back(&step->convolve, group, width);
        break;
    case MLPC_STEP_MATCH:
    case MLPC_STEP_MATCH_BACK:
        step_match(&step->match, group, width, step->kind == MLPC_STEP_MATCH_BACK);
        break;
    case MLPC_STEP_SQUARED_ERROR:
        step_squared_error(&step->error, group, width);
        break;
    case MLPC_STEP_DIVERGENCE:
        step_divergence(&step->divergence, group, width);
        break;
    case MLPC_STEP_SUM_SQUARES:
        step_sum_squares(&step->adamw, group, width);
        break;
    case MLPC_STEP_ADAMW:
        step_adamw(&step->adamw, group, width);
        break;
    default:
        run_recurrence_group(step, group);
    }
}

#endif
