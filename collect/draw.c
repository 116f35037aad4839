#include "collect/draw.h"

#include <stdlib.h>

#include "base/random.h"
#include "base/size.h"

/* Filling the last 1/32 of a quota would take many rounds of small batches. */
enum { LAST_PART = 32 };

static size_t position_of_row(const mlpc_take *take, size_t row) {
    return take->first + mlpc_spread(take->key, row, take->count, take->span);
}

/* The row that is drawn from the stretch in which a position of the span lies. */
static size_t row_near(const mlpc_take *take, size_t position) {
    return ((position - take->first + 1) * take->count - 1) / take->span;
}

bool mlpc_take_has(const mlpc_take *take, size_t position) {
    return take->count > 0 && position >= take->first &&
           position_of_row(take, row_near(take, position)) == position;
}

size_t mlpc_take_rows(const mlpc_take *take, size_t read) {
    if (take->count == 0 || read <= take->first) {
        return 0;
    }
    const size_t row = row_near(take, read - 1);
    return row + (position_of_row(take, row) < read);
}

/* The last token of an answer is never read. */
static size_t span_of(const mlpc_row_plan *plan, size_t document) {
    const mlpc_prompt *prompt = &plan->prompts[document];
    return prompt->length + prompt->max_new_tokens - (prompt->max_new_tokens > 0) -
           plan->shared[document];
}

static size_t sum_spans(const mlpc_row_plan *plan, size_t first, size_t end) {
    size_t rows = 0;
    for (size_t document = first; document < end; document++) {
        rows += span_of(plan, document);
    }
    return rows;
}

static size_t scale(size_t value, size_t part, size_t whole) {
    return part >= whole ? value : (size_t)((unsigned __int128)value * part / whole);
}

static void cut_after(mlpc_prompt *prompt, size_t position) {
    const bool in_answer = position >= prompt->length;
    prompt->max_new_tokens = in_answer ? position + 2 - prompt->length : 0;
    prompt->length = in_answer ? prompt->length : position + 1;
}

static mlpc_prompt copy_prompt(mlpc_pool *pool, mlpc_prompt prompt) {
    int32_t *tokens = mlpc_pool_alloc(pool, prompt.length, sizeof *tokens + 1);
    if (tokens != NULL) {
        prompt.kinds = memcpy(tokens + prompt.length, prompt.kinds, prompt.length);
        prompt.tokens = memcpy(tokens, prompt.tokens, prompt.length * sizeof *tokens);
    }
    prompt.images = mlpc_images_copy(pool, prompt.images);
    return prompt;
}

/* Adds the plan's documents from `first` to `end`, until their prompts alone fill the quota. */
static mlpc_share draw_share(mlpc_pool *pool, const mlpc_row_plan *plan, size_t first, size_t end,
                             size_t quota, size_t least_documents, mlpc_draw *draw) {
    const size_t least = mlpc_divide_up(least_documents * (end - first), mlpc_max(plan->count, 1));
    const size_t least_span = sum_spans(plan, first, mlpc_min(first + least, end));
    mlpc_share share = {.next = draw->count, .available = sum_spans(plan, first, end)};
    size_t spanned = 0;
    size_t certain = 0;
    for (size_t document = first; document < end && certain <= quota; document++) {
        mlpc_prompt prompt = plan->prompts[document];
        mlpc_take take = {.first = plan->shared[document],
                          .span = span_of(plan, document),
                          .key = prompt.key,
                          .copies = plan->copies[document],
                          .split = plan->splits[document]};
        take.count =
            scale(spanned + take.span, quota, least_span) - scale(spanned, quota, least_span);
        spanned += take.span;
        if (take.count < take.span && take.count == 0) {
            continue;
        }
        if (take.count < take.span) {
            cut_after(&prompt, position_of_row(&take, take.count - 1));
        }
        certain += mlpc_take_rows(&take, prompt.length);
        share.quota = mlpc_min(share.quota + take.count, quota);
        draw->takes[draw->count] = take;
        draw->prompts[draw->count++] = copy_prompt(pool, prompt);
    }
    share.end = draw->count;
    return share;
}

typedef struct lot {
    uint64_t number;
    mlpc_prompt prompt;
} lot;

static int by_tokens(const void *left, const void *right) {
    return mlpc_compare_prompts(&((const lot *)left)->prompt, &((const lot *)right)->prompt);
}

static int by_number(const void *left, const void *right) {
    const lot *a = left;
    const lot *b = right;
    return a->number != b->number
               ? (a->number > b->number) - (a->number < b->number)
               : (a->prompt.line > b->prompt.line) - (a->prompt.line < b->prompt.line);
}

/* Sorted by their tokens, the documents of one system prompt are neighbours. Steps of the golden
 * ratio from a random start then spread any number of first lots evenly over them all. Planned
 * again in that order, a shared prefix belongs to the first document that is drawn. */
static mlpc_status shuffle(mlpc_pool *scratch, const mlpc_prompt *prompts, size_t count,
                           uint64_t seed, mlpc_row_plan *plan, mlpc_error *error) {
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15U;
    lot *lots = MLPC_NEW(scratch, lot, count);
    mlpc_prompt *shuffled = MLPC_NEW(scratch, mlpc_prompt, count);
    MLPC_TRY(mlpc_pool_check(scratch, error));
    for (size_t index = 0; index < count; index++) {
        lots[index].prompt = prompts[index];
    }
    qsort(lots, count, sizeof *lots, by_tokens);
    uint64_t numbers[MLPC_SPLIT_COUNT];
    for (size_t split = 0; split < MLPC_SPLIT_COUNT; split++) {
        numbers[split] = mlpc_key_extend(split, seed);
    }
    for (lot *each = lots; each < lots + count; each++) {
        const bool is_copy = each > lots && by_tokens(each - 1, each) == 0;
        each->number =
            is_copy ? each[-1].number : (numbers[mlpc_split_of(&each->prompt)] += golden_ratio);
    }
    qsort(lots, count, sizeof *lots, by_number);
    for (size_t index = 0; index < count; index++) {
        shuffled[index] = lots[index].prompt;
    }
    return mlpc_row_plan_create(scratch, shuffled, count, plan, error);
}

static mlpc_status create(mlpc_pool *pool, mlpc_pool *scratch, const mlpc_prompt *prompts,
                          size_t count, mlpc_draw_rule rule, mlpc_draw *draw, mlpc_error *error) {
    mlpc_row_plan plan;
    MLPC_TRY(mlpc_row_plan_create(scratch, prompts, count, &plan, error));
    *draw = (mlpc_draw){.prompts = MLPC_NEW(pool, mlpc_prompt, plan.count),
                        .takes = MLPC_NEW(pool, mlpc_take, plan.count),
                        .distinct = plan.count,
                        .is_capped = sum_spans(&plan, 0, plan.count) > rule.max_rows};
    MLPC_TRY(mlpc_pool_check(pool, error));
    if (draw->is_capped) {
        MLPC_TRY(shuffle(scratch, prompts, count, rule.seed, &plan, error));
    }
    const size_t total = sum_spans(&plan, 0, plan.count);
    for (size_t split = 0, first = 0, end = 0; split < MLPC_SPLIT_COUNT; split++, first = end) {
        while (end < plan.count && plan.splits[end] == split) {
            end++;
        }
        const size_t quota = scale(sum_spans(&plan, first, end), rule.max_rows, total);
        draw->shares[split] =
            draw_share(pool, &plan, first, end, quota, rule.least_documents, draw);
    }
    return mlpc_pool_check(pool, error);
}

mlpc_status mlpc_draw_create(mlpc_pool *pool, const mlpc_prompt *prompts, size_t count,
                             mlpc_draw_rule rule, mlpc_draw *draw, mlpc_error *error) {
    mlpc_pool scratch = {0};
    const mlpc_status status = create(pool, &scratch, prompts, count, rule, draw, error);
    mlpc_pool_clear(&scratch);
    return status;
}

static uint64_t key_of(const mlpc_draw *draw) {
    uint64_t key = 0;
    for (const mlpc_take *take = draw->takes; take < draw->takes + draw->count; take++) {
        key = mlpc_key_extend(mlpc_key_extend(key, take->key),
                              take->count * MLPC_SPLIT_COUNT + take->split);
    }
    return key;
}

/* A document belongs to the shard in which its first row falls, so shards have like work. */
static void narrow_share(mlpc_draw *draw, mlpc_share *share, const mlpc_shard *shard,
                         size_t *given_away) {
    size_t total = 0;
    for (size_t document = share->next; document < share->end; document++) {
        total += draw->takes[document].count + 1;
    }
    const mlpc_share whole = *share;
    size_t rows = 0;
    share->next = draw->count;
    for (size_t document = whole.next, before = 0; document < whole.end; document++) {
        const mlpc_take take = draw->takes[document];
        if (scale(shard->count, before, total) == shard->index) {
            draw->prompts[draw->count] = draw->prompts[document];
            draw->takes[draw->count++] = take;
            rows += take.count;
        } else {
            *given_away += take.copies;
        }
        before += take.count + 1;
    }
    share->end = draw->count;
    share->quota = scale(rows, whole.quota, total - (whole.end - whole.next));
}

size_t mlpc_draw_narrow(mlpc_draw *draw, mlpc_shard *shard) {
    size_t given_away = 0;
    shard->draw = key_of(draw);
    draw->count = 0;
    for (size_t split = 0; split < MLPC_SPLIT_COUNT; split++) {
        narrow_share(draw, &draw->shares[split], shard, &given_away);
    }
    return given_away;
}

size_t mlpc_share_admit(mlpc_share *share, const mlpc_take *takes, size_t *documents) {
    size_t room = share->quota - share->rows;
    if (room < share->quota / LAST_PART) {
        return 0;
    }
    size_t count = 0;
    for (; share->next < share->end && takes[share->next].count <= room; share->next++) {
        room -= takes[share->next].count;
        documents[count++] = share->next;
    }
    return count;
}
