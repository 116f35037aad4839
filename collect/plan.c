/* Sorted by their tokens, documents that share a prefix are neighbours. That finds copies and
 * shared prefixes exactly, in memory that follows the documents and not their tokens. */
#include "collect/plan.h"

#include <stdlib.h>

#include "base/size.h"

typedef struct entry {
    const mlpc_prompt *prompt;
    mlpc_split split;
    uint32_t copies;
    size_t shared;
} entry;

mlpc_split mlpc_split_of(const mlpc_prompt *prompt) {
    mlpc_split split = MLPC_SPLIT_FIT;
    for (uint64_t rest = prompt->group % 100; rest >= mlpc_split_percent(split); split++) {
        rest -= mlpc_split_percent(split);
    }
    return split;
}

static size_t common_length(const mlpc_prompt *left, const mlpc_prompt *right) {
    const size_t limit = mlpc_min(left->length, right->length);
    size_t length = 0;
    while (length < limit && left->tokens[length] == right->tokens[length]) {
        length++;
    }
    return length;
}

static int compare(size_t left, size_t right) {
    return (left > right) - (left < right);
}

int mlpc_compare_prompts(const mlpc_prompt *left, const mlpc_prompt *right) {
    const size_t common = common_length(left, right);
    if (common < left->length && common < right->length) {
        return left->tokens[common] < right->tokens[common] ? -1 : 1;
    }
    return left->length != right->length ? compare(left->length, right->length)
                                         : compare(left->max_new_tokens, right->max_new_tokens);
}

static int by_turn(const void *left, const void *right) {
    const entry *a = left;
    const entry *b = right;
    return a->split != b->split ? compare(a->split, b->split)
                                : (a->prompt > b->prompt) - (a->prompt < b->prompt);
}

static int by_content(const void *left, const void *right) {
    const int order =
        mlpc_compare_prompts(((const entry *)left)->prompt, ((const entry *)right)->prompt);
    return order != 0 ? order : by_turn(left, right);
}

static size_t merge_copies(entry *sorted, size_t count) {
    size_t kept = 0;
    for (size_t index = 0; index < count; index++) {
        if (kept == 0 || mlpc_compare_prompts(sorted[kept - 1].prompt, sorted[index].prompt) != 0) {
            sorted[kept++] = sorted[index];
        }
        sorted[kept - 1].copies++;
    }
    return kept;
}

/* The longest prefix shared with any earlier document is the one shared with the nearest earlier
 * document on either side. A stack finds that neighbour on one side. */
static void share_with_one_side(entry *sorted, size_t count, bool backwards, size_t *stack) {
    size_t depth = 0;
    for (size_t step = 0; step < count; step++) {
        const size_t index = backwards ? count - 1 - step : step;
        entry *current = &sorted[index];
        while (depth > 0 && by_turn(&sorted[stack[depth - 1]], current) > 0) {
            depth--;
        }
        if (depth > 0) {
            current->shared = mlpc_max(
                current->shared, common_length(sorted[stack[depth - 1]].prompt, current->prompt));
        }
        stack[depth++] = index;
    }
}

mlpc_status mlpc_row_plan_create(mlpc_pool *pool, const mlpc_prompt *prompts, size_t count,
                                 mlpc_row_plan *plan, mlpc_error *error) {
    entry *entries = MLPC_NEW(pool, entry, count);
    size_t *stack = MLPC_NEW(pool, size_t, count);
    *plan = (mlpc_row_plan){.prompts = MLPC_NEW(pool, mlpc_prompt, count),
                            .splits = MLPC_NEW(pool, uint8_t, count),
                            .copies = MLPC_NEW(pool, uint32_t, count),
                            .shared = MLPC_NEW(pool, size_t, count)};
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t index = 0; index < count; index++) {
        entries[index] =
            (entry){.prompt = &prompts[index], .split = mlpc_split_of(&prompts[index])};
    }
    qsort(entries, count, sizeof *entries, by_content);
    plan->count = merge_copies(entries, count);
    share_with_one_side(entries, plan->count, false, stack);
    share_with_one_side(entries, plan->count, true, stack);
    qsort(entries, plan->count, sizeof *entries, by_turn);
    for (size_t index = 0; index < plan->count; index++) {
        plan->prompts[index] = *entries[index].prompt;
        plan->splits[index] = (uint8_t)entries[index].split;
        plan->copies[index] = entries[index].copies;
        plan->shared[index] = entries[index].shared;
    }
    return MLPC_OK;
}
