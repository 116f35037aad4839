#include <stdlib.h>

#include "distill/batches.h"

/* One document in this many is held out, until there are enough tokens. */
enum { HELD_OUT_SHARE = 20 };

static int by_lot(const void *left, const void *right, void *seed) {
    const mlpc_prompt *a = left;
    const mlpc_prompt *b = right;
    const uint64_t lot_a = mlpc_key_extend(a->group, *(const uint64_t *)seed);
    const uint64_t lot_b = mlpc_key_extend(b->group, *(const uint64_t *)seed);
    if (lot_a != lot_b) {
        return lot_a < lot_b ? -1 : 1;
    }
    if (a->length != b->length) {
        return a->length < b->length ? -1 : 1;
    }
    return memcmp(a->tokens, b->tokens, a->length * sizeof *a->tokens);
}

static size_t most_tokens_of(const mlpc_prompt *prompt) {
    return prompt->length + prompt->max_new_tokens;
}

static void keep_distinct(mlpc_prompts *prompts, uint64_t seed) {
    qsort_r(prompts->items, prompts->count, sizeof *prompts->items, by_lot, &seed);
    size_t kept = 0;
    for (const mlpc_prompt *next = prompts->items; next < prompts->items + prompts->count; next++) {
        if (most_tokens_of(next) > 1 && next->images.count == 0 &&
            (kept == 0 || by_lot(&prompts->items[kept - 1], next, &seed) != 0)) {
            prompts->items[kept++] = *next;
        }
    }
    prompts->count = kept;
}

/* The end of the whole groups from `first` on that reach `tokens`. */
static size_t take_until(const mlpc_prompts *prompts, size_t first, size_t tokens) {
    size_t end = first;
    for (size_t taken = 0; end < prompts->count; taken += most_tokens_of(&prompts->items[end++])) {
        if (end > first && taken >= tokens &&
            prompts->items[end].group != prompts->items[end - 1].group) {
            break;
        }
    }
    return end;
}

static mlpc_status make_room(mlpc_pool *pool, const mlpc_prompt *prompts, size_t count,
                             size_t length, mlpc_windows *windows, mlpc_error *error) {
    size_t most = 0;
    for (size_t index = 0; index < count; index++) {
        most += mlpc_divide_up(most_tokens_of(&prompts[index]), length);
    }
    *windows = (mlpc_windows){.items = MLPC_NEW(pool, mlpc_window, most)};
    return mlpc_pool_check(pool, error);
}

/* A document's windows are equally long. */
static mlpc_status cut(mlpc_pool *pool, const mlpc_generation *generation,
                       const mlpc_prompt *prompts, size_t count, size_t length, size_t most_tokens,
                       mlpc_windows *windows, mlpc_error *error) {
    mlpc_transcript *texts = MLPC_NEW(pool, mlpc_transcript, count);
    mlpc_prompt *asking = MLPC_NEW(pool, mlpc_prompt, count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    size_t asked = 0;
    for (size_t index = 0; index < count; index++) {
        asking[asked] = prompts[index];
        asked += prompts[index].max_new_tokens > 0;
    }
    MLPC_TRY(mlpc_generate(pool, generation, asking, asked, texts, error));
    for (const mlpc_prompt *prompt = prompts; prompt < prompts + count; prompt++) {
        const mlpc_transcript *answered = prompt->max_new_tokens > 0 ? texts++ : NULL;
        const size_t total = answered != NULL ? answered->length : prompt->length;
        int32_t *tokens = MLPC_NEW(pool, int32_t, total);
        MLPC_TRY(mlpc_pool_check(pool, error));
        memcpy(tokens, answered != NULL ? answered->tokens : prompt->tokens,
               total * sizeof *tokens);
        const size_t pieces = mlpc_divide_up(total, length);
        for (size_t piece = 0; piece < pieces && windows->rows < most_tokens; piece++) {
            const size_t first = total * piece / pieces;
            const size_t size = total * (piece + 1) / pieces - first;
            windows->items[windows->count++] = (mlpc_window){tokens + first, size, windows->rows};
            windows->rows += size;
        }
    }
    return MLPC_OK;
}

static size_t count_held_out(const mlpc_prompts *prompts, bool trains) {
    size_t tokens = 0;
    for (size_t index = 0; index < prompts->count; index++) {
        tokens += most_tokens_of(&prompts->items[index]);
    }
    return take_until(
        prompts, 0, mlpc_min(trains ? tokens / HELD_OUT_SHARE : tokens, MLPC_MOST_HELD_OUT_TOKENS));
}

mlpc_status mlpc_texts_draw(mlpc_prompts *prompts, uint64_t seed, bool trains,
                            const mlpc_progress *progress, mlpc_error *error) {
    const char *path = prompts->items->path;
    size_t pictured = 0;
    for (size_t index = 0; index < prompts->count; index++) {
        pictured += prompts->items[index].images.count > 0;
    }
    if (pictured > 0) {
        mlpc_progress_note(progress, "%zu documents have images, and are left out", pictured);
    }
    keep_distinct(prompts, seed);
    const size_t held = count_held_out(prompts, trains);
    MLPC_FAIL_IF(held == 0 || (trains && held == prompts->count), error, MLPC_ERROR_INPUT,
                 "%s: too little data: have %zu distinct documents of text, need %s; give more",
                 path, prompts->count, trains ? "one to learn from and one to judge on" : "one");
    return MLPC_OK;
}

mlpc_status mlpc_windows_cut(mlpc_pool *pool, const mlpc_generation *generation,
                             const mlpc_prompts *prompts, size_t length, size_t most_tokens,
                             mlpc_windows *training, mlpc_windows *held_out, mlpc_error *error) {
    const size_t held = count_held_out(prompts, training != NULL);
    MLPC_TRY(make_room(pool, prompts->items, held, length, held_out, error));
    MLPC_TRY(cut(pool, generation, prompts->items, held, length, MLPC_MOST_HELD_OUT_TOKENS,
                 held_out, error));
    if (training == NULL) {
        return MLPC_OK;
    }
    MLPC_TRY(
        make_room(pool, prompts->items + held, prompts->count - held, length, training, error));
    /* Answers that end early leave room for more documents. */
    for (size_t first = held, end; first < prompts->count && training->rows < most_tokens;
         first = end) {
        end = take_until(prompts, first, most_tokens - training->rows);
        MLPC_TRY(cut(pool, generation, prompts->items + first, end - first, length, most_tokens,
                     training, error));
    }
    return MLPC_OK;
}

mlpc_status mlpc_windows_pack(mlpc_pool *pool, mlpc_windows *windows, size_t length,
                              mlpc_error *error) {
    const size_t count = mlpc_divide_up(windows->rows, length);
    int32_t *tokens = MLPC_NEW(pool, int32_t, windows->rows);
    mlpc_window *items = MLPC_NEW(pool, mlpc_window, count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (const mlpc_window *each = windows->items; each < windows->items + windows->count; each++) {
        memcpy(tokens + each->first_row, each->tokens, each->length * sizeof *tokens);
    }
    for (size_t index = 0, first = 0; index < count; index++, first += length) {
        items[index] =
            (mlpc_window){tokens + first, mlpc_min(length, windows->rows - first), first};
    }
    *windows = (mlpc_windows){items, count, windows->rows};
    return MLPC_OK;
}

void mlpc_windows_save(const mlpc_windows *windows, mlpc_buffer *state) {
    const size_t start = mlpc_saved_begin_run(state);
    for (size_t index = 0; index < windows->count; index++) {
        const mlpc_window *each = &windows->items[index];
        mlpc_saved_put_run(state, each->tokens, each->length * sizeof *each->tokens);
    }
    mlpc_saved_end_run(state, start);
}

mlpc_status mlpc_windows_restore(mlpc_pool *pool, mlpc_saved run, mlpc_windows *windows,
                                 mlpc_error *error) {
    size_t count = 0;
    for (mlpc_saved rest = run; mlpc_saved_cut_run(&rest).size > 0;) {
        count++;
    }
    int32_t *tokens = MLPC_NEW(pool, int32_t, run.size / sizeof(int32_t));
    *windows = (mlpc_windows){.items = MLPC_NEW(pool, mlpc_window, count)};
    MLPC_TRY(mlpc_pool_check(pool, error));
    while (windows->count < count) {
        const mlpc_saved own = mlpc_saved_cut_run(&run);
        const size_t length = own.size / sizeof(int32_t);
        memcpy(tokens + windows->rows, own.bytes, length * sizeof(int32_t));
        windows->items[windows->count++] =
            (mlpc_window){tokens + windows->rows, length, windows->rows};
        windows->rows += length;
    }
    return MLPC_OK;
}

static const mlpc_window *draw_window(mlpc_shuffle *self) {
    const size_t count = self->windows->count;
    const size_t round = self->drawn / count + 1;
    mlpc_random random = {mlpc_key_extend(self->seed, round)};
    for (size_t index = 0; round != self->round && index < count; index++) {
        const size_t other = mlpc_random_below(&random, index + 1);
        self->order[index] = self->order[other];
        self->order[other] = index;
    }
    self->round = round;
    return &self->windows->items[self->order[self->drawn++ % count]];
}

size_t mlpc_shuffle_next(mlpc_shuffle *self, const mlpc_conversion *conversion, mlpc_piece *pieces,
                         size_t *count) {
    const bool began_within = self->next.rows > 0;
    const bool takes_whole = conversion->step_tokens >= conversion->context;
    size_t rows = 0;
    bool goes_on = true;
    for (*count = 0; goes_on; ++*count) {
        const mlpc_piece piece = self->next.rows > 0
                                     ? self->next
                                     : mlpc_piece_at(draw_window(self), 0, conversion->length);
        pieces[*count] = piece;
        rows += piece.rows;
        self->next = mlpc_piece_at(piece.window, piece.past + piece.rows, conversion->length);
        const bool is_short = rows < conversion->step_tokens;
        goes_on = self->next.rows > 0 ? is_short || takes_whole : is_short && !began_within;
    }
    return rows;
}
