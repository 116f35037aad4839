/* One pass of the model over a collector's documents. */
#include "base/size.h"
#include "collect/checkpoint.h"

/* The documents of one call of mlpc_generate. Each array has room for the whole draw. */
typedef struct lineup {
    size_t count;
    size_t *documents;
    mlpc_prompt *prompts;
    mlpc_transcript *transcripts;
} lineup;

/* The corpus will keep the embeddings of the held-out documents' images. */
static mlpc_status line_up(mlpc_collector *collector, const mlpc_model *model, const lineup *round,
                           mlpc_error *error) {
    size_t total = 0;
    for (size_t index = 0; index < round->count; index++) {
        total += mlpc_collector_keeps_images(collector, round->documents[index]);
    }
    for (size_t index = 0, done = 0; index < round->count; index++) {
        mlpc_prompt *prompt = &collector->draw.prompts[round->documents[index]];
        if (mlpc_collector_keeps_images(collector, round->documents[index])) {
            MLPC_TRY(mlpc_images_embed(collector->pool, model, prompt->kinds, 0, prompt->length,
                                       &prompt->images, error));
            mlpc_progress_update(collector->progress, "held-out images", "documents", ++done,
                                 total);
        }
        round->prompts[index] = *prompt;
    }
    return MLPC_OK;
}

void mlpc_collector_accept(mlpc_collector *collector, size_t document,
                           const mlpc_transcript *transcript) {
    const mlpc_take *take = &collector->draw.takes[document];
    collector->transcripts[document] = *transcript;
    collector->draw.shares[take->split].rows += mlpc_take_rows(take, transcript->read);
}

/* Shows a stretch's progress as part of its round's. */
typedef struct part_of_round {
    const mlpc_progress *progress;
    size_t first;
    size_t total;
} part_of_round;

static void update_round(void *context, const char *task, const char *unit, size_t done,
                         size_t total) {
    const part_of_round *part = context;
    (void)total;
    mlpc_progress_update(part->progress, task, unit, part->first + done, part->total);
}

/* The batch runs empty after each stretch, so that a checkpoint needs no sequence's state. A
 * stretch is long enough for that to cost little. */
static size_t end_of_stretch(const lineup *round, size_t first, size_t batch) {
    enum { DOCUMENTS = 8, PROMPT_TOKENS = 1024 }; /* for each place in the batch */
    size_t end = first;
    for (size_t tokens = 0;
         end < round->count && end - first < DOCUMENTS * batch && tokens < PROMPT_TOKENS * batch;) {
        tokens += round->prompts[end++].length;
    }
    return end;
}

/* `tagged` is what the recorder knows the running documents by. */
static mlpc_status answer_round(mlpc_checkpointer *saver, mlpc_generation generation,
                                const lineup *round, size_t *tagged, mlpc_error *error) {
    mlpc_collector *collector = saver->collector;
    part_of_round part = {collector->progress, 0, round->count};
    const mlpc_progress progress = {.update = update_round, .context = &part};
    generation.progress = &progress;
    for (; part.first < round->count &&
           collector->transcripts[round->documents[part.first]].length > 0;
         part.first++) {
        const size_t document = round->documents[part.first];
        mlpc_collector_accept(collector, document, &collector->transcripts[document]);
    }
    while (part.first < round->count) {
        const size_t count = end_of_stretch(round, part.first, generation.batch) - part.first;
        memcpy(tagged, round->documents + part.first, count * sizeof *tagged);
        MLPC_TRY(mlpc_generate(collector->pool, &generation, round->prompts + part.first, count,
                               round->transcripts, error));
        for (size_t index = 0; index < count; index++) {
            mlpc_collector_accept(collector, tagged[index], &round->transcripts[index]);
        }
        part.first += count;
        saver->is_behind = true;
        MLPC_TRY(mlpc_checkpointer_save(saver, false, error));
    }
    return MLPC_OK;
}

static mlpc_status answer(mlpc_pool *scratch, mlpc_checkpointer *saver,
                          const mlpc_generation *generation, lineup round, mlpc_error *error) {
    mlpc_draw *draw = &saver->collector->draw;
    const mlpc_splits splits = saver->pass->splits;
    size_t *tagged = round.documents;
    round.documents = MLPC_NEW(scratch, size_t, draw->count);
    MLPC_TRY(mlpc_pool_check(scratch, error));
    do {
        round.count = 0;
        for (size_t split = splits.first; split < splits.end; split++) {
            round.count +=
                mlpc_share_admit(&draw->shares[split], draw->takes, round.documents + round.count);
        }
        MLPC_TRY(line_up(saver->collector, generation->model, &round, error));
        MLPC_TRY(answer_round(saver, *generation, &round, tagged, error));
    } while (round.count > 0);
    return mlpc_checkpointer_save(saver, true, error);
}

static mlpc_prompt as_it_was_read(const mlpc_collector *collector, size_t document) {
    const mlpc_transcript *transcript = &collector->transcripts[document];
    return (mlpc_prompt){.tokens = transcript->tokens,
                         .kinds = transcript->kinds,
                         .images = collector->draw.prompts[document].images,
                         .length = transcript->read};
}

/* That of the prompts alone: answers that happen to agree still have rows of their own. */
static size_t reread_prefix(const mlpc_collector *collector, mlpc_splits splits) {
    mlpc_prompt pair[2] = {0};
    size_t prefix = SIZE_MAX;
    for (size_t document = 0; document < collector->draw.count; document++) {
        if (mlpc_collector_has_run(collector, document, splits)) {
            pair[1] = collector->draw.prompts[document];
            pair[0] = pair[0].length == 0 ? pair[1] : pair[0];
            prefix = mlpc_min(prefix, mlpc_common_prefix(pair, 2));
        }
    }
    return prefix == SIZE_MAX ? 0 : prefix;
}

size_t mlpc_collector_reread_rows(const mlpc_collector *collector, mlpc_splits splits) {
    const size_t prefix = reread_prefix(collector, splits);
    size_t rows = prefix;
    for (size_t document = 0; document < collector->draw.count; document++) {
        if (mlpc_collector_has_run(collector, document, splits)) {
            rows += collector->transcripts[document].read - prefix;
        }
    }
    return rows;
}

static mlpc_status read_residuals(void *residuals, float *states, size_t rows, mlpc_error *error) {
    return mlpc_residuals_read(residuals, states, rows, error);
}

/* With no answer to write, the rows come document after document whatever the batches are, and so
 * in the order of the residuals. */
static mlpc_status reread(mlpc_pool *scratch, const mlpc_collector *collector,
                          const mlpc_pass *pass, mlpc_generation generation, lineup *all,
                          mlpc_error *error) {
    for (size_t document = 0; document < collector->draw.count; document++) {
        if (mlpc_collector_has_run(collector, document, pass->splits)) {
            all->documents[all->count] = document;
            all->prompts[all->count++] = as_it_was_read(collector, document);
        }
    }
    const mlpc_model slice =
        mlpc_model_slice(generation.model, pass->first_layer, mlpc_layers_end(&pass->layers));
    const mlpc_state_source source = {read_residuals, pass->residuals};
    generation.model = &slice;
    generation.prefix_limit = reread_prefix(collector, pass->splits);
    mlpc_session_narrow(generation.session, &slice, pass->first_layer > 0 ? &source : NULL);
    if (pass->residuals != NULL) {
        mlpc_residuals_rewind(pass->residuals);
    }
    return mlpc_generate(scratch, &generation, all->prompts, all->count, all->transcripts, error);
}

/* Sets each document's number in the corpus. */
static mlpc_status list_documents(mlpc_pool *pool, const mlpc_collector *collector,
                                  uint32_t *numbers, mlpc_corpus *corpus, mlpc_error *error) {
    const mlpc_draw *draw = &collector->draw;
    size_t token_count = 0;
    for (size_t document = 0; document < draw->count; document++) {
        token_count += collector->transcripts[document].length;
    }
    mlpc_corpus_builder builder;
    MLPC_TRY(mlpc_corpus_begin(pool, draw->count, token_count, collector->origin.width, &builder,
                               error));
    for (size_t document = 0; document < draw->count; document++) {
        const mlpc_transcript *transcript = &collector->transcripts[document];
        const mlpc_take *take = &draw->takes[document];
        if (transcript->length > 0) {
            numbers[document] = mlpc_corpus_add(
                &builder, (mlpc_corpus_entry){take->key, take->split, take->copies,
                                              transcript->length, transcript->tokens,
                                              transcript->kinds, draw->prompts[document].images});
        }
    }
    *corpus = builder.corpus;
    return MLPC_OK;
}

mlpc_status mlpc_collector_finish(mlpc_pool *pool, const mlpc_collector *collector,
                                  mlpc_recorder *recorder, mlpc_capture *capture,
                                  mlpc_error *error) {
    uint32_t *numbers = MLPC_NEW(pool, uint32_t, collector->draw.count);
    MLPC_TRY(list_documents(pool, collector, numbers, &capture->corpus, error));
    MLPC_TRY(mlpc_recorder_finish(recorder, pool, numbers, error));
    return mlpc_corpus_hash(&capture->corpus, &capture->origin.data_hash, error);
}

static mlpc_status run(mlpc_pool *pool, mlpc_pool *scratch, mlpc_collector *collector,
                       const mlpc_pass *pass, mlpc_capture *capture, mlpc_error *error) {
    const size_t count = collector->draw.count;
    lineup documents = {0, MLPC_NEW(scratch, size_t, count), MLPC_NEW(scratch, mlpc_prompt, count),
                        MLPC_NEW(scratch, mlpc_transcript, count)};
    mlpc_generation generation;
    MLPC_TRY(mlpc_collector_load(scratch, collector, &generation, error));
    const mlpc_recording recording = {.capture = capture,
                                      .draw = &collector->draw,
                                      .documents = documents.documents,
                                      .first_layer = pass->first_layer,
                                      .end_layer = pass->rereads ? mlpc_layers_end(&pass->layers)
                                                                 : collector->origin.layer_count,
                                      .residuals = pass->residuals,
                                      .room = pass->room,
                                      .threads = collector->threads};
    mlpc_checkpointer saver = {.collector = collector, .pass = pass};
    mlpc_mlp_hook hook;
    MLPC_TRY(mlpc_checkpointer_begin(scratch, &saver, recording, &hook, error));
    generation.hook = &hook;
    generation.progress = collector->progress;
    generation.task = pass->rereads ? "reread" : "collect";
    MLPC_TRY(pass->rereads ? reread(scratch, collector, pass, generation, &documents, error)
                           : answer(scratch, &saver, &generation, documents, error));
    return mlpc_collector_finish(pool, collector, saver.recorder, capture, error);
}

mlpc_status mlpc_collector_run(mlpc_pool *pool, mlpc_collector *collector, const mlpc_pass *pass,
                               mlpc_capture *capture, mlpc_error *error) {
    *capture = mlpc_collector_capture(collector, pass->folder, pass->layers);
    mlpc_memory_release();
    mlpc_pool scratch = {0};
    const mlpc_status status = run(pool, &scratch, collector, pass, capture, error);
    mlpc_pool_clear(&scratch);
    mlpc_memory_release();
    return status;
}
