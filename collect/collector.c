#include "collect/collector.h"

#include "base/size.h"
#include "engine/memory.h"

static const char *copy_text(mlpc_pool *pool, const char *text) {
    return text == NULL ? NULL : mlpc_pool_format(pool, "%s", text);
}

size_t mlpc_collector_rows(const mlpc_collector *collector, mlpc_splits splits) {
    size_t rows = 0;
    for (size_t split = splits.first; split < splits.end; split++) {
        rows += collector->draw.shares[split].quota;
    }
    return rows;
}

size_t mlpc_collector_tokens(const mlpc_collector *collector) {
    const mlpc_draw *draw = &collector->draw;
    size_t tokens = 0;
    for (size_t document = 0; document < draw->count; document++) {
        tokens += draw->prompts[document].length + draw->prompts[document].max_new_tokens;
    }
    return tokens;
}

size_t mlpc_collector_image_bytes(const mlpc_collector *collector) {
    size_t bytes = 0;
    for (size_t document = 0; document < collector->draw.count; document++) {
        const mlpc_images images = collector->draw.prompts[document].images;
        if (mlpc_collector_keeps_images(collector, document)) {
            bytes += mlpc_images_bytes(images, collector->origin.width) +
                     images.count * sizeof(mlpc_image);
        }
    }
    return bytes;
}

static size_t index_bytes(const mlpc_collector *collector) {
    return mlpc_collector_image_bytes(collector) +
           mlpc_capture_index_bytes(collector->draw.count, mlpc_collector_tokens(collector),
                                    mlpc_collector_rows(collector, MLPC_ALL_SPLITS));
}

size_t mlpc_collector_capture_bytes(const mlpc_collector *collector) {
    const size_t rows = mlpc_collector_rows(collector, MLPC_ALL_SPLITS);
    return index_bytes(collector) + mlpc_layers_count(&collector->layers) *
                                        mlpc_capture_layer_bytes(rows, collector->origin.width);
}

size_t mlpc_collector_checkpoint_bytes(const mlpc_collector *collector) {
    const size_t rows = mlpc_collector_rows(collector, MLPC_ALL_SPLITS);
    return mlpc_capture_index_bytes(2 * collector->draw.count, mlpc_collector_tokens(collector),
                                    rows) +
           mlpc_capture_saved_bytes(rows, collector->origin.width,
                                    mlpc_layers_count(&collector->layers));
}

/* The transcripts, a pass's lists of them, and its capture's index, whose images are copied as
 * they are written. */
static size_t growth_bytes(const mlpc_collector *collector) {
    const mlpc_draw *draw = &collector->draw;
    return 2 * mlpc_transcripts_bytes(draw->prompts, draw->count) + index_bytes(collector) +
           mlpc_collector_image_bytes(collector);
}

static void keep_description(mlpc_collector *collector, const mlpc_workload *workload) {
    mlpc_origin *origin = &collector->origin;
    *origin = mlpc_model_origin(workload->model);
    origin->model = copy_text(collector->pool, origin->model);
    origin->revision = copy_text(collector->pool, origin->revision);
    origin->arithmetic = copy_text(collector->pool, origin->arithmetic);
    origin->settings = workload->settings;
    origin->sampling = collector->options->workload.sampling;
    collector->threads = workload->model->backend->threads;
    collector->end_of_turn = *workload->model->end_of_turn;
    collector->model_sizes = mlpc_model_sizes_of(workload->model);
}

/* The first shard accounts for the documents that none has, so that the shards' reports add up. */
static void keep_shard(mlpc_collector *collector) {
    mlpc_draw *draw = &collector->draw;
    collector->shard = collector->options->shard;
    collector->reading.used -= mlpc_draw_narrow(draw, &collector->shard);
    if (collector->shard.index > 0) {
        collector->reading = (mlpc_collect_result){0};
        for (size_t document = 0; document < draw->count; document++) {
            collector->reading.used += draw->takes[document].copies;
        }
    }
}

static void hash_text(mlpc_hasher *hasher, const char *text) {
    const bool is_given = text != NULL;
    MLPC_HASH_VALUE(hasher, is_given);
    mlpc_hasher_add(hasher, is_given ? text : "", is_given ? strlen(text) + 1 : 0);
}

/* Of all that decides the rows, but not of their layers, shard or order; and of the settings that
 * become a table's defaults. */
static mlpc_status hash_job(mlpc_collector *collector, mlpc_error *error) {
    const mlpc_workload_options *workload = &collector->options->workload;
    const mlpc_draw *draw = &collector->draw;
    mlpc_hasher hasher = mlpc_hasher_begin_after(&collector->origin.job);
    MLPC_HASH_VALUE(&hasher, collector->origin.fingerprint);
    MLPC_HASH_VALUE(&hasher, workload->model.weights);
    MLPC_HASH_VALUE(&hasher, workload->sampling);
    MLPC_HASH_VALUE(&hasher, workload->source.seed);
    MLPC_HASH_VALUE(&hasher, collector->end_of_turn);
    const mlpc_prompt_settings *settings = &collector->origin.settings;
    const size_t choices[] = {settings->max_new_tokens, settings->raw, settings->thinking};
    MLPC_HASH_VALUE(&hasher, choices);
    hash_text(&hasher, settings->system);
    hash_text(&hasher, settings->chat_template);
    MLPC_HASH_VALUE(&hasher, draw->shares);
    mlpc_hasher_add(&hasher, draw->takes, draw->count * sizeof *draw->takes);
    for (const mlpc_prompt *each = draw->prompts; each < draw->prompts + draw->count; each++) {
        MLPC_HASH_VALUE(&hasher, each->length);
        MLPC_HASH_VALUE(&hasher, each->max_new_tokens);
        mlpc_hasher_add(&hasher, each->tokens, each->length * sizeof *each->tokens);
        mlpc_hasher_add(&hasher, each->kinds, each->length);
    }
    return mlpc_hasher_end(&hasher, &collector->origin.job, error);
}

mlpc_status mlpc_collector_draw(mlpc_collector *collector, const mlpc_prompts *prompts,
                                mlpc_error *error) {
    const mlpc_collect_options *options = collector->options;
    collector->reading = (mlpc_collect_result){
        .used = prompts->count, .dropped = prompts->dropped, .drop_count = prompts->drop_count};
    memcpy(collector->reading.drops, prompts->drops, sizeof prompts->drops);
    const mlpc_layers all = mlpc_layers_first(collector->origin.layer_count);
    MLPC_TRY(mlpc_layers_select(options->layers, &all, "the model", &collector->layers, error));
    MLPC_FAIL_IF(mlpc_layers_count(&collector->layers) == 0, error, MLPC_ERROR_USAGE,
                 "--layers none leaves nothing to collect; name some layers");
    mlpc_draw *draw = &collector->draw;
    MLPC_TRY(mlpc_draw_create(collector->pool, prompts->items, prompts->count,
                              (mlpc_draw_rule){options->max_rows, options->least_documents,
                                               options->workload.source.seed},
                              draw, error));
    MLPC_TRY(hash_job(collector, error));
    if (options->shard.count > 1) {
        keep_shard(collector);
    }
    collector->transcripts = MLPC_NEW(collector->pool, mlpc_transcript, draw->count);
    return mlpc_pool_check(collector->pool, error);
}

static mlpc_status read_documents(mlpc_pool *engine, mlpc_collector *collector, mlpc_error *error) {
    const mlpc_collect_options *options = collector->options;
    mlpc_workload workload;
    MLPC_TRY(mlpc_workload_open(engine, &options->workload, NULL, collector->progress, &workload,
                                error));
    keep_description(collector, &workload);
    MLPC_TRY(mlpc_collector_draw(collector, &workload.prompts, error));
    const mlpc_draw *draw = &collector->draw;
    const size_t recording =
        mlpc_recorder_memory(collector->origin.width, mlpc_layers_count(&collector->layers),
                             mlpc_collector_rows(collector, MLPC_ALL_SPLITS), collector->threads);
    MLPC_TRY(mlpc_limit_states(&workload.generation, draw->prompts, draw->count,
                               recording + growth_bytes(collector), &collector->peak_memory,
                               error));
    collector->state_limit = workload.generation.state_limit;
    return MLPC_OK;
}

mlpc_status mlpc_collector_open(mlpc_pool *pool, const mlpc_collect_options *options,
                                const mlpc_progress *progress, mlpc_collector *collector,
                                mlpc_error *error) {
    *collector = (mlpc_collector){.pool = pool, .options = options, .progress = progress};
    mlpc_pool engine = {0};
    const mlpc_status status = read_documents(&engine, collector, error);
    mlpc_pool_clear(&engine);
    MLPC_TRY(status);
    collector->resting_memory = mlpc_memory_baseline(collector->threads) + growth_bytes(collector);
    if (collector->draw.is_capped) {
        mlpc_progress_note(progress,
                           "the documents may give more than %zu rows, so a sample is stored; "
                           "--max-rows sets its size",
                           options->max_rows);
    }
    return MLPC_OK;
}

mlpc_status mlpc_collector_load(mlpc_pool *pool, const mlpc_collector *collector,
                                mlpc_generation *generation, mlpc_error *error) {
    const mlpc_workload_options *options = &collector->options->workload;
    mlpc_model_options same = options->model;
    same.name = collector->origin.model;
    same.revision = collector->origin.revision;
    same.memory = SIZE_MAX; /* opening has checked it */
    mlpc_model *model;
    MLPC_TRY(mlpc_workload_load_model(pool, &same, &collector->origin, NULL, &model, error));
    *model->end_of_turn = collector->end_of_turn;
    MLPC_TRY(mlpc_generation_create(pool, model, &options->sampling, options->source.seed,
                                    generation, error));
    generation->batch = options->batch;
    generation->state_limit = collector->state_limit;
    return MLPC_OK;
}

void mlpc_collector_summarise(const mlpc_collector *collector, mlpc_collect_result *result) {
    const mlpc_draw *draw = &collector->draw;
    *result = collector->reading;
    result->used = 0;
    result->layer_count = mlpc_layers_count(&collector->layers);
    for (size_t document = 0; document < draw->count; document++) {
        const mlpc_take *take = &draw->takes[document];
        const mlpc_transcript *transcript = &collector->transcripts[document];
        if (transcript->length > 0) {
            result->distinct++;
            result->used += take->copies;
            result->tokens += take->copies * transcript->length;
            result->rows += mlpc_take_rows(take, transcript->read);
        }
    }
    if (collector->finished != NULL) {
        const mlpc_corpus *corpus = &collector->finished->corpus;
        result->distinct = corpus->count;
        result->rows = collector->finished->rows.count;
        for (size_t document = 0; document < corpus->count; document++) {
            result->used += corpus->copies[document];
            result->tokens += (size_t)corpus->copies[document] * corpus->lengths[document];
        }
    }
    const size_t undrawn = collector->reading.used - result->used;
    if (undrawn > 0) {
        result->dropped += undrawn;
        result->drops[result->drop_count++] =
            (mlpc_drop){.reason = "not drawn under --max-rows", .count = undrawn};
    }
}
