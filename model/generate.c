/* Continuous batching: each step feeds every sequence in flight its next tokens, and a finished
 * sequence's place goes to the next prompt at once. No row is ever padding. */
#include "model/generate.h"

#include "base/size.h"

/* Long prompts make the batch smaller, not the memory larger. */
#define MAX_STATE_BYTES ((size_t)1 << 30)

typedef struct flight {
    size_t prompt;
    mlpc_pool pool;
    mlpc_sequence sequence;
    mlpc_images images;
    bool finished;
} flight;

typedef struct scheduler {
    const mlpc_generation *generation;
    const mlpc_prompt *prompts;
    mlpc_transcript *transcripts;
    size_t count;
    size_t started;
    mlpc_pool prefix_pool;
    mlpc_sequence prefix;
    flight flights[MLPC_BATCH_LOGITS];
    size_t flight_count;
    size_t state_bytes;
} scheduler;

mlpc_status mlpc_generation_create(mlpc_pool *pool, const mlpc_model *model,
                                   const mlpc_sampling *sampling, uint64_t seed,
                                   mlpc_generation *generation, mlpc_error *error) {
    *generation = (mlpc_generation){
        .model = model,
        .sampler = mlpc_sampler_create(pool, model->backend->kernels, sampling, model->vocabulary),
        .seed = seed,
        .batch = MLPC_DEFAULT_BATCH,
        .state_limit = model->backend->is_host ? MAX_STATE_BYTES : 4 * MAX_STATE_BYTES,
        .prefix_limit = SIZE_MAX};
    return mlpc_session_create(pool, model, &generation->session, error);
}

mlpc_status mlpc_transcript_begin(mlpc_pool *pool, const mlpc_prompt *prompt,
                                  mlpc_transcript *transcript, mlpc_error *error) {
    const size_t capacity = prompt->length + prompt->max_new_tokens;
    *transcript = (mlpc_transcript){.tokens = MLPC_NEW(pool, int32_t, capacity),
                                    .kinds = MLPC_NEW(pool, uint8_t, capacity),
                                    .length = prompt->length,
                                    .capacity = capacity};
    MLPC_TRY(mlpc_pool_check(pool, error));
    memcpy(transcript->tokens, prompt->tokens, prompt->length * sizeof *prompt->tokens);
    memcpy(transcript->kinds, prompt->kinds, prompt->length);
    return MLPC_OK;
}

bool mlpc_transcript_write(mlpc_transcript *transcript, const mlpc_generation *generation,
                           float *logits) {
    const int32_t token = mlpc_sample(generation->sampler, logits, transcript->tokens,
                                      transcript->length, generation->seed);
    transcript->tokens[transcript->length] = token;
    transcript->kinds[transcript->length++] = MLPC_KIND_GENERATED;
    if (generation->on_token != NULL) {
        generation->on_token(generation->context, token);
    }
    return transcript->length == transcript->capacity ||
           (!generation->ignores_stop_tokens && mlpc_model_stops_at(generation->model, token));
}

size_t mlpc_common_prefix(const mlpc_prompt *prompts, size_t count) {
    size_t length = count > 1 ? prompts[0].length - 1 : 0;
    for (size_t index = 1; index < count; index++) {
        const size_t limit = mlpc_min(length, prompts[index].length - 1);
        length = 0;
        while (length < limit && prompts[index].tokens[length] == prompts[0].tokens[length]) {
            length++;
        }
    }
    return length;
}

mlpc_status mlpc_read_prefix(mlpc_pool *pool, const mlpc_generation *generation,
                             const mlpc_prompt *prompt, size_t length, mlpc_sequence *sequence,
                             mlpc_error *error) {
    MLPC_TRY(mlpc_sequence_create(pool, generation->model, length, NULL, sequence, error));
    mlpc_images images = prompt->images;
    MLPC_TRY(mlpc_images_embed(pool, generation->model, prompt->kinds, 0, length, &images, error));
    while (sequence->length < length) {
        const size_t done = sequence->length;
        const mlpc_segment segment = {.sequence = sequence,
                                      .tokens = prompt->tokens + done,
                                      .kinds = prompt->kinds + done,
                                      .images = images,
                                      .count = mlpc_min(length - done, MLPC_BATCH_ROWS)};
        float *logits;
        MLPC_TRY(mlpc_forward(generation->session, &segment, 1, generation->hook, &logits, error));
    }
    return MLPC_OK;
}

static mlpc_status start_prompts(scheduler *work, mlpc_pool *pool, mlpc_error *error) {
    const mlpc_model *model = work->generation->model;
    const size_t batch = mlpc_min(work->generation->batch, MLPC_BATCH_LOGITS);
    while (work->started < work->count && work->flight_count < batch) {
        const mlpc_prompt *prompt = &work->prompts[work->started];
        const size_t capacity = prompt->length + prompt->max_new_tokens;
        const size_t bytes = mlpc_sequence_bytes(model, capacity);
        if (work->flight_count > 0 &&
            mlpc_size_add(work->state_bytes, bytes) > work->generation->state_limit) {
            break;
        }
        MLPC_TRY(mlpc_transcript_begin(pool, prompt, &work->transcripts[work->started], error));
        flight *next = &work->flights[work->flight_count++];
        *next = (flight){.prompt = work->started++, .images = prompt->images};
        work->state_bytes += bytes;
        MLPC_TRY(mlpc_sequence_create(&next->pool, model, capacity, &work->prefix, &next->sequence,
                                      error));
    }
    return MLPC_OK;
}

/* Segment i continues flight i. The oldest go first, until the batch's rows run out. */
static size_t plan_step(scheduler *work, mlpc_segment *segments) {
    size_t room = MLPC_BATCH_ROWS;
    size_t count = 0;
    for (; count < work->flight_count && room > 0; count++) {
        flight *current = &work->flights[count];
        const mlpc_transcript *transcript = &work->transcripts[current->prompt];
        const size_t done = current->sequence.length;
        const size_t rows = mlpc_min(transcript->length - done, room);
        const bool answers = work->prompts[current->prompt].max_new_tokens > 0;
        segments[count] =
            (mlpc_segment){.sequence = &current->sequence,
                           .tokens = transcript->tokens + done,
                           .kinds = transcript->kinds + done,
                           .count = rows,
                           .logit_count = answers && done + rows == transcript->length,
                           .tag = current->prompt};
        room -= rows;
    }
    return count;
}

/* Each image waits until its tokens are due, so that answers come while others are still to be
 * seen. */
static mlpc_status embed_images(scheduler *work, mlpc_segment *segments, size_t count,
                                mlpc_error *error) {
    for (size_t index = 0; index < count; index++) {
        flight *current = &work->flights[index];
        const size_t done = current->sequence.length;
        if (done < work->prompts[current->prompt].length) {
            MLPC_TRY(mlpc_images_embed(&current->pool, work->generation->model,
                                       work->transcripts[current->prompt].kinds, done,
                                       done + segments[index].count, &current->images, error));
        }
        segments[index].images = current->images;
    }
    return MLPC_OK;
}

static void retire_finished(scheduler *work) {
    size_t kept = 0;
    for (size_t index = 0; index < work->flight_count; index++) {
        flight *current = &work->flights[index];
        if (current->finished) {
            work->transcripts[current->prompt].read = current->sequence.length;
            work->state_bytes -=
                mlpc_sequence_bytes(work->generation->model, current->sequence.capacity);
            mlpc_pool_clear(&current->pool);
        } else {
            work->flights[kept++] = *current;
        }
    }
    work->flight_count = kept;
}

static mlpc_status step(scheduler *work, mlpc_error *error) {
    const mlpc_generation *generation = work->generation;
    mlpc_segment segments[MLPC_BATCH_LOGITS];
    const size_t count = plan_step(work, segments);
    MLPC_TRY(embed_images(work, segments, count, error));
    float *logits;
    MLPC_TRY(mlpc_forward(generation->session, segments, count, generation->hook, &logits, error));
    for (size_t index = 0; index < count; index++) {
        flight *current = &work->flights[index];
        if (segments[index].logit_count > 0) {
            current->finished =
                mlpc_transcript_write(&work->transcripts[current->prompt], generation, logits);
            logits += generation->model->vocabulary;
        } else {
            current->finished = current->sequence.length == current->sequence.capacity;
        }
    }
    retire_finished(work);
    return MLPC_OK;
}

static mlpc_status run(scheduler *work, mlpc_pool *pool, mlpc_error *error) {
    const mlpc_generation *generation = work->generation;
    const size_t shared =
        mlpc_min(mlpc_common_prefix(work->prompts, work->count), generation->prefix_limit);
    MLPC_TRY(mlpc_read_prefix(&work->prefix_pool, generation, work->prompts, shared, &work->prefix,
                              error));
    for (size_t done = 0;; done = work->started - work->flight_count) {
        mlpc_progress_update(generation->progress, generation->task, "documents", done,
                             work->count);
        if (done == work->count) {
            return MLPC_OK;
        }
        MLPC_TRY(start_prompts(work, pool, error));
        MLPC_TRY(step(work, error));
    }
}

mlpc_status mlpc_generate(mlpc_pool *pool, const mlpc_generation *generation,
                          const mlpc_prompt *prompts, size_t count, mlpc_transcript *transcripts,
                          mlpc_error *error) {
    if (count == 0) {
        return MLPC_OK;
    }
    scheduler work = {
        .generation = generation, .prompts = prompts, .transcripts = transcripts, .count = count};
    const mlpc_status status = run(&work, pool, error);
    for (size_t index = 0; index < work.flight_count; index++) {
        mlpc_pool_clear(&work.flights[index].pool);
    }
    mlpc_pool_clear(&work.prefix_pool);
    return status;
}
