#include "collect/row_times.h"

#include <math.h>

#include "base/size.h"

enum {
    /* The layers that are timed have about this many weights: more than a cache holds. */
    TIMED_WEIGHTS = 32 << 20,
    TIMED_ROWS = 3 * MLPC_BATCH_ROWS,
    TIMED_STEPS = 4,
    /* One thread rounds, compresses and writes about this many activations in a second. */
    STORED_PER_SECOND = 150000000,
};

static mlpc_status time_layers(mlpc_pool *pool, mlpc_generation generation, size_t layer_count,
                               const mlpc_prompt *prompts, size_t count, double *seconds_a_row,
                               mlpc_error *error) {
    mlpc_model slice = mlpc_model_slice(generation.model, 0, layer_count);
    slice.stop_token_count = 0;
    slice.end_of_turn = NULL;
    generation.model = &slice;
    mlpc_session_narrow(generation.session, &slice, NULL);
    mlpc_transcript transcripts[MLPC_BATCH_LOGITS];
    const double began = mlpc_seconds();
    MLPC_TRY(mlpc_generate(pool, &generation, prompts, count, transcripts, error));
    const double seconds = mlpc_seconds() - began;
    const size_t prefix = mlpc_common_prefix(prompts, count);
    size_t rows = prefix;
    for (size_t index = 0; index < count; index++) {
        rows += transcripts[index].read - prefix;
    }
    *seconds_a_row = seconds / (double)rows;
    return MLPC_OK;
}

/* The first documents, so that attention has their contexts. */
static size_t list_readings(const mlpc_prompts *documents, mlpc_prompt *prompts) {
    const size_t prefix = mlpc_common_prefix(documents->items, documents->count);
    size_t count = 0;
    for (size_t rows = 0;
         count < mlpc_min(documents->count, MLPC_BATCH_LOGITS) && rows < TIMED_ROWS; count++) {
        prompts[count] = documents->items[count];
        prompts[count].length = mlpc_min(prompts[count].length, (size_t)2 * TIMED_ROWS);
        prompts[count].max_new_tokens = 0;
        rows += documents->items[count].length - prefix;
    }
    return count;
}

/* As many short answers as the collector will have real ones in flight. */
static size_t list_answers(const mlpc_prompts *documents, const mlpc_generation *generation,
                           mlpc_prompt *prompts) {
    size_t count = 0;
    for (size_t bytes = 0; count < mlpc_min(documents->count, generation->batch); count++) {
        prompts[count] = documents->items[count];
        bytes += mlpc_sequence_bytes(generation->model,
                                     prompts[count].length + prompts[count].max_new_tokens);
        if (count > 0 && bytes > generation->state_limit) {
            break;
        }
        prompts[count].length = 1;
        prompts[count].max_new_tokens = TIMED_STEPS;
    }
    return count;
}

static size_t image_tokens(mlpc_images images) {
    return mlpc_images_bytes(images, 1) / sizeof(float);
}

/* One document's images are timed, and the others are left out of the timing of the layers. */
static mlpc_status time_images(mlpc_pool *pool, const mlpc_model *model, mlpc_prompt *prompts,
                               size_t count, mlpc_row_times *times, mlpc_error *error) {
    for (mlpc_prompt *prompt = prompts; prompt < prompts + count; prompt++) {
        const uint8_t *first = memchr(prompt->kinds, MLPC_KIND_IMAGE, prompt->length);
        if (first != NULL && times->see > 0) {
            prompt->length = (size_t)(first - prompt->kinds);
        } else if (first != NULL) {
            const size_t before = image_tokens(prompt->images);
            const double began = mlpc_seconds();
            MLPC_TRY(mlpc_images_embed(pool, model, prompt->kinds, 0, prompt->length,
                                       &prompt->images, error));
            times->see = (mlpc_seconds() - began) / (double)(before - image_tokens(prompt->images));
        }
    }
    return MLPC_OK;
}

mlpc_status mlpc_row_times_of(mlpc_pool *pool, mlpc_generation generation,
                              const mlpc_prompts *documents, mlpc_row_times *times,
                              mlpc_error *error) {
    *times = (mlpc_row_times){0};
    const mlpc_model *model = generation.model;
    const size_t layers = mlpc_min(
        mlpc_divide_up(TIMED_WEIGHTS, 4 * model->width * model->mlp_width), model->layer_count);
    mlpc_prompt prompts[MLPC_BATCH_LOGITS];
    size_t count = list_readings(documents, prompts);
    MLPC_TRY(time_images(pool, model, prompts, count, times, error));
    MLPC_TRY(time_layers(pool, generation, layers, prompts, count, &times->read, error));
    count = list_answers(documents, &generation, prompts);
    MLPC_TRY(time_layers(pool, generation, layers, prompts, count, &times->write, error));
    MLPC_TRY(time_layers(pool, generation, 0, prompts, count, &times->head, error));
    times->read /= (double)layers;
    /* Noise must not make an answer's row look cheaper than a prompt's. */
    times->write = fmax((times->write - times->head) / (double)layers, times->read);
    return MLPC_OK;
}

static mlpc_status measure(mlpc_pool *pool, const mlpc_collector *collector, mlpc_row_times *times,
                           mlpc_error *error) {
    mlpc_generation generation;
    MLPC_TRY(mlpc_collector_load(pool, collector, &generation, error));
    const mlpc_prompts documents = {.items = collector->draw.prompts,
                                    .count = collector->draw.count};
    return mlpc_row_times_of(pool, generation, &documents, times, error);
}

mlpc_status mlpc_row_times_measure(const mlpc_collector *collector, mlpc_row_times *times,
                                   mlpc_error *error) {
    *times = (mlpc_row_times){0};
    mlpc_pool pool = {0};
    const mlpc_status status =
        collector->draw.count == 0 ? MLPC_OK : measure(&pool, collector, times, error);
    mlpc_pool_clear(&pool);
    return status;
}

mlpc_fed_rows mlpc_count_fed_rows(const mlpc_collector *collector, mlpc_splits splits) {
    const mlpc_draw *draw = &collector->draw;
    const size_t prefix = mlpc_common_prefix(draw->prompts, draw->count);
    mlpc_fed_rows fed = {0};
    for (size_t split = splits.first; split < splits.end; split++) {
        mlpc_share share = draw->shares[split];
        for (size_t document = share.next; document < share.end && share.rows < share.quota;
             document++) {
            share.rows += draw->takes[document].count;
            fed.read += draw->prompts[document].length - prefix;
            fed.documents++;
            for (size_t position = 0; position < draw->prompts[document].length; position++) {
                fed.logged += draw->prompts[document].kinds[position] == MLPC_KIND_GENERATED;
            }
            fed.seen += image_tokens(draw->prompts[document].images);
            fed.written += draw->prompts[document].max_new_tokens;
        }
    }
    return fed;
}

double mlpc_row_times_seconds(const mlpc_collector *collector, const mlpc_row_times *times) {
    const mlpc_fed_rows fed = mlpc_count_fed_rows(collector, MLPC_ALL_SPLITS);
    const double layers = (double)collector->origin.layer_count;
    const size_t stored = 2 * collector->origin.width * mlpc_layers_count(&collector->layers) *
                          mlpc_collector_rows(collector, MLPC_ALL_SPLITS);
    return (double)fed.seen * times->see + (double)fed.read * layers * times->read +
           (double)fed.written * (layers * times->write + times->head) +
           (double)stored / ((double)STORED_PER_SECOND * collector->threads);
}
