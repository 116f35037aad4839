#include "engine/slot.h"

#include "base/size.h"

_Static_assert(MLPC_MAX_DRAFT + 1 + MLPC_MAX_ORDER + MLPC_MAX_ENGRAM_TAPS <= MLPC_ENGRAM_RING,
               "a draft leaves in a ring what the next row needs");

static mlpc_pool *pool_of_state(mlpc_slot *slot) {
    return slot->request.state_owner != NULL ? slot->request.state_owner : &slot->state_pool;
}

mlpc_status mlpc_transcript_begin(mlpc_pool *pool, const mlpc_prompt *prompt,
                                  mlpc_transcript *transcript, mlpc_error *error) {
    const size_t capacity = prompt->length + prompt->max_new_tokens;
    *transcript = (mlpc_transcript){.tokens = MLPC_NEW(pool, int32_t, capacity),
                                    .kinds = MLPC_NEW(pool, uint8_t, capacity),
                                    .length = prompt->length,
                                    .capacity = capacity};
    MLPC_TRY(mlpc_pool_check(pool, error));
    for (size_t position = 0; position < prompt->length; position++) {
        transcript->tokens[position] = prompt->tokens[position];
        transcript->kinds[position] = prompt->kinds[position];
    }
    return MLPC_OK;
}

mlpc_status mlpc_slot_open(mlpc_pool *pool, const mlpc_engine *engine, mlpc_slot *slot,
                           mlpc_error *error) {
    const mlpc_prompt *prompt = &slot->request.prompt;
    mlpc_transcript *transcript = &slot->transcript;
    MLPC_TRY(mlpc_transcript_begin(pool, prompt, transcript, error));
    slot->images = prompt->images;
    slot->horizon = prompt->length;

    const mlpc_sequence *start = slot->request.start;
    mlpc_prefix_match match = {0};
    if (start == NULL && prompt->max_new_tokens > 0) {
        match = mlpc_prefix_cache_find(slot->request.prefix_cache, prompt->tokens, prompt->length);
        start = match.start.length > 0 ? &match.start : NULL;
    }
    transcript->reused = match.start.length;
    slot->branch = match.branch;
    return mlpc_sequence_create(
        pool_of_state(slot), engine->model,
        mlpc_min(transcript->capacity, prompt->length + MLPC_FIRST_ANSWER_TOKENS), start,
        &slot->sequence, error);
}

void mlpc_slot_close(mlpc_slot *slot) {
    slot->transcript.read = slot->sequence.length;
    slot->is_active = false;
    mlpc_pool_clear(&slot->state_pool);
    mlpc_pool_clear(&slot->image_pool);
}

bool mlpc_slot_has_ended(mlpc_slot *slot) {
    const mlpc_request *request = &slot->request;
    slot->has_ended = slot->has_ended || slot->status != MLPC_OK ||
                      slot->sequence.length == slot->transcript.capacity ||
                      (request->wants_end != NULL && request->wants_end(request->context));
    return slot->has_ended;
}

static mlpc_status move_state(const mlpc_model *model, mlpc_slot *slot, size_t capacity,
                              mlpc_error *error) {
    mlpc_pool old = slot->state_pool;
    const mlpc_sequence start = slot->sequence;
    slot->state_pool = (mlpc_pool){0};
    const mlpc_status status =
        mlpc_sequence_create(pool_of_state(slot), model, capacity, &start, &slot->sequence, error);
    mlpc_pool_clear(&old);
    return status;
}

/* Leaves room for the next draft and a token after it, or else lowers the answer's limit. */
static mlpc_status make_room(const mlpc_model *model, mlpc_slot *slot, mlpc_error *error) {
    enum { LEAST_STEP = 2 * (MLPC_MAX_DRAFT + 1) };
    const mlpc_request *request = &slot->request;
    mlpc_transcript *transcript = &slot->transcript;
    const size_t held = slot->sequence.capacity;
    if (held >= transcript->capacity || held > transcript->length + MLPC_MAX_DRAFT + 1) {
        return MLPC_OK;
    }
    for (size_t step = mlpc_max(held / 2, MLPC_FIRST_ANSWER_TOKENS); step >= LEAST_STEP;
         step /= 2) {
        const size_t wanted = mlpc_min(held + step, transcript->capacity);
        if (request->may_grow == NULL || request->may_grow(request->context, wanted)) {
            return move_state(model, slot, wanted, error);
        }
    }
    transcript->capacity = held;
    return MLPC_OK;
}

static mlpc_segment next_rows(mlpc_slot *slot, size_t count, size_t logit_count) {
    const mlpc_request *request = &slot->request;
    const size_t done = slot->sequence.length;
    return (mlpc_segment){.sequence = &slot->sequence,
                          .tokens = slot->transcript.tokens + done,
                          .kinds = slot->transcript.kinds + done,
                          .images = slot->images,
                          .count = slot->status == MLPC_OK ? count : 0,
                          .logit_count = slot->status == MLPC_OK ? logit_count : 0,
                          .is_greedy = request->sampler != NULL && request->constraint == NULL &&
                                       request->on_draw == NULL &&
                                       mlpc_sampler_is_greedy(request->sampler),
                          .tag = request->tag};
}

/* These are always accepted, and so need no proposer to weigh their cost. */
static void draft_forced_tokens(mlpc_slot *slot, size_t limit) {
    mlpc_transcript *transcript = &slot->transcript;
    for (size_t *count = &slot->draft.count; *count < limit; ++*count) {
        const mlpc_forced_token forced = mlpc_constraint_forced(
            slot->request.constraint, transcript->tokens, transcript->length + *count);
        if (!forced.is_certain) {
            break;
        }
        transcript->tokens[transcript->length + *count] = forced.token;
    }
}

mlpc_segment mlpc_slot_plan_decoding(const mlpc_engine *engine, mlpc_slot *slot,
                                     size_t longest_draft) {
    const mlpc_proposer *proposer = engine->proposer;
    mlpc_transcript *transcript = &slot->transcript;
    slot->draft = (mlpc_draft){.is_alone = engine->slot_count == 1};
    slot->status = make_room(engine->model, slot, &slot->failure);
    const bool drafts = proposer != NULL || slot->request.constraint != NULL;
    if (slot->status == MLPC_OK && drafts && slot->sequence.undo == NULL) {
        slot->status =
            mlpc_sequence_allow_undo(pool_of_state(slot), engine->model, MLPC_MAX_DRAFT + 1,
                                     &slot->sequence, &slot->failure);
    }
    if (slot->status == MLPC_OK && drafts) {
        /* An answer's last token is never fed to the model. */
        const size_t limit = mlpc_min(transcript->capacity - transcript->length - 1, longest_draft);
        if (proposer != NULL) {
            proposer->propose(proposer->context, slot, limit);
        } else {
            draft_forced_tokens(slot, limit);
        }
        memset(transcript->kinds + transcript->length, MLPC_KIND_GENERATED, slot->draft.count);
    }
    return next_rows(slot, slot->draft.count + 1, slot->draft.count + 1);
}

mlpc_segment mlpc_slot_plan_reading(const mlpc_engine *engine, mlpc_slot *slot, size_t rows,
                                    size_t logits) {
    const mlpc_request *request = &slot->request;
    const size_t length = request->prompt.length;
    const size_t done = slot->sequence.length;
    size_t scored = length;
    if (request->prompt.max_new_tokens > 0) {
        scored = length - 1;
    } else if (request->on_logits != NULL) {
        scored = mlpc_max(request->first_scored, done);
    }
    size_t end = mlpc_min(mlpc_min(done + rows, scored + logits), mlpc_min(slot->horizon, length));
    end = slot->branch > done ? mlpc_min(end, slot->branch) : mlpc_max(end, done);
    /* Each image waits until its tokens are due, so that answers come while others are unseen. */
    mlpc_pool *pool = request->state_owner != NULL ? request->state_owner : &slot->image_pool;
    slot->status = mlpc_images_embed(pool, engine->model, slot->transcript.kinds, done, end,
                                     &slot->images, &slot->failure);
    return next_rows(slot, end - done, end - mlpc_min(scored, end));
}

/* False if no token is allowed. A greedy choice is usually allowed, and then needs no mask. */
static bool constrain(const mlpc_model *model, const mlpc_slot *slot, float *logits) {
    mlpc_constraint *constraint = slot->request.constraint;
    const mlpc_transcript *text = &slot->transcript;
    return constraint == NULL ||
           (mlpc_sampler_is_greedy(slot->request.sampler) &&
            mlpc_constraint_allows(
                constraint, text->tokens, text->length,
                (int32_t)model->backend->kernels->argmax(logits, model->vocabulary))) ||
           mlpc_constraint_mask(constraint, text->tokens, text->length, logits);
}

static void write_token(const mlpc_model *model, mlpc_slot *slot, float *logits) {
    const mlpc_request *request = &slot->request;
    mlpc_transcript *transcript = &slot->transcript;
    if (request->on_draw != NULL) {
        request->on_draw(request->context, logits);
    }
    if (!constrain(model, slot, logits)) {
        slot->has_ended = true;
        return;
    }
    const int32_t sampled = mlpc_sample(request->sampler, logits, transcript->tokens,
                                        transcript->length, request->seed);
    const int32_t token = request->forced != NULL ? request->forced[transcript->length] : sampled;
    transcript->tokens[transcript->length] = token;
    transcript->kinds[transcript->length++] = MLPC_KIND_GENERATED;
    if (request->on_token != NULL) {
        request->on_token(request->context, token);
    }
    slot->has_ended = transcript->length == transcript->capacity ||
                      (!request->ignores_stop_tokens && mlpc_model_stops_at(model, token)) ||
                      (request->constraint != NULL &&
                       mlpc_constraint_is_complete(request->constraint, transcript->tokens,
                                                   transcript->length)) ||
                      (request->least_lead > 0 &&
                       mlpc_sampler_lead(request->sampler, logits, sampled) < request->least_lead);
}

/* Writes a token from each row in turn, for as long as that token is the next row's input. So a
 * drafted token is accepted exactly when the sampler gives it, under any settings. */
static size_t check_draft(const mlpc_engine *engine, mlpc_slot *slot, float *logits) {
    const mlpc_transcript *transcript = &slot->transcript;
    mlpc_draft *draft = &slot->draft;
    for (;; draft->accepted++, logits += engine->model->vocabulary) {
        const size_t position = transcript->length;
        const int32_t guess = transcript->tokens[position];
        write_token(engine->model, slot, logits);
        if (mlpc_slot_has_ended(slot) || draft->accepted == draft->count ||
            transcript->tokens[position] != guess) {
            break;
        }
    }
    mlpc_sequence_forget(engine->session, &slot->sequence, draft->count - draft->accepted);
    if (engine->proposer != NULL) {
        engine->proposer->learn(engine->proposer->context, slot);
    }
    return draft->accepted + 1;
}

size_t mlpc_slot_advance(const mlpc_engine *engine, mlpc_slot *slot, const mlpc_segment *segment,
                         float *logits) {
    const mlpc_request *request = &slot->request;
    const size_t done = slot->sequence.length;
    if (done > request->prompt.length) {
        return check_draft(engine, slot, logits);
    }
    const bool answers = request->prompt.max_new_tokens > 0;
    if (answers && (done == slot->branch || done == request->prompt.length)) {
        mlpc_prefix_cache_keep(request->prefix_cache, slot->transcript.tokens, &slot->sequence);
    }
    if (segment->logit_count > 0 && answers) {
        write_token(engine->model, slot, logits);
    } else if (segment->logit_count > 0) {
        request->on_logits(request->context, done - segment->logit_count, segment->logit_count,
                           logits);
    }
    return answers ? segment->logit_count : 0;
}
