#include "verify/evaluator.h"

#include <math.h>

#include "base/size.h"
#include "base/threads.h"
#include "runtime/tally.h"

typedef struct score {
    size_t positions;
    size_t agreements;
    size_t targets; /* positions whose next token is known */
    double divergence;
    double extra_loss; /* the variant's negative log-likelihood, less the original's */
    bool answer_changes;
} score;

struct mlpc_evaluator {
    const mlpc_model *model;
    mlpc_session *session;
    mlpc_passages passages;
    bool scores_all;
    score *scores;
    float *differences; /* [threads, vocabulary] */

    float *states; /* the original's, before its head; NULL until they are remembered */
    float *next_state;
    float *batch;         /* [2, MLPC_BATCH_ROWS, width], while they are being remembered */
    mlpc_sequence prefix; /* the original's, which comes with the states */
    mlpc_model head;
    mlpc_state_source source;
};

mlpc_status mlpc_evaluator_create(mlpc_pool *pool, const mlpc_model *original,
                                  mlpc_passages passages, bool scores_all,
                                  mlpc_evaluator **evaluator, mlpc_error *error) {
    *evaluator = MLPC_NEW(pool, mlpc_evaluator, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    **evaluator = (mlpc_evaluator){
        .model = original,
        .passages = passages,
        .scores_all = scores_all,
        .scores = MLPC_NEW(pool, score, passages.count),
        .differences =
            MLPC_NEW(pool, float, (size_t)original->backend->threads * original->vocabulary)};
    return mlpc_session_create(pool, original, &(*evaluator)->session, error);
}

/* The head costs a fifth of a small model, so it runs only from where its logits matter. */
static size_t first_scored(const mlpc_evaluator *evaluator, size_t index) {
    const mlpc_passage *passage = &evaluator->passages.items[index];
    size_t position = 0;
    while (!evaluator->scores_all && position + 1 < passage->length &&
           passage->kinds[position + 1] != MLPC_KIND_GENERATED) {
        position++;
    }
    return position;
}

static mlpc_request request_for(const mlpc_evaluator *evaluator, size_t index,
                                const mlpc_sequence *start) {
    const mlpc_passage *passage = &evaluator->passages.items[index];
    return (mlpc_request){.prompt = mlpc_passage_prompt(passage, passage->read),
                          .tag = index,
                          .start = start,
                          .first_scored = first_scored(evaluator, index)};
}

static mlpc_status record_states(void *context, const mlpc_mlp_call *call, mlpc_error *error) {
    (void)error;
    mlpc_evaluator *evaluator = context;
    mlpc_mlp_compute(call, call->outputs, NULL);
    if (call->layer + 1 < evaluator->model->layer_count) {
        return MLPC_OK;
    }
    mlpc_backend *backend = call->backend;
    const size_t floats = call->row_count * call->width;
    backend->download(backend, evaluator->batch, call->residual, floats * sizeof(float));
    backend->download(backend, evaluator->batch + floats, call->outputs, floats * sizeof(float));
    const size_t first = first_scored(evaluator, call->rows[0].tag);
    for (size_t row = 0; row < call->row_count; row++) {
        if (call->rows[row].position >= first) {
            const float *residual = evaluator->batch + row * call->width;
            backend->kernels->add_scaled(evaluator->next_state, residual, 1, residual + floats,
                                         call->width);
            evaluator->next_state += call->width;
        }
    }
    return MLPC_OK;
}

static mlpc_status read_states(void *context, float *states, size_t rows, mlpc_error *error) {
    (void)error;
    mlpc_evaluator *evaluator = context;
    memcpy(states, evaluator->next_state, rows * evaluator->model->width * sizeof *states);
    evaluator->next_state += rows * evaluator->model->width;
    return MLPC_OK;
}

/* Of the first `count` passages. */
static size_t count_states(const mlpc_evaluator *evaluator, size_t count) {
    size_t rows = 0;
    for (size_t index = 0; index < count; index++) {
        rows += evaluator->passages.items[index].read - first_scored(evaluator, index);
    }
    return rows * evaluator->model->width;
}

mlpc_status mlpc_evaluator_remember(mlpc_pool *pool, mlpc_evaluator *evaluator,
                                    const mlpc_progress *progress, mlpc_error *error) {
    const size_t count = evaluator->passages.count;
    float *states = evaluator->next_state = MLPC_NEW(pool, float, count_states(evaluator, count));
    evaluator->batch = MLPC_NEW(pool, float, evaluator->model->width * 2 * MLPC_BATCH_ROWS);
    MLPC_TRY(mlpc_pool_check(pool, error));
    const size_t shared = evaluator->scores_all ? 0 : mlpc_passages_prefix(evaluator->passages);
    const mlpc_prompt prefix =
        shared > 0 ? mlpc_passage_prompt(evaluator->passages.items, shared) : (mlpc_prompt){0};
    mlpc_generation original = {.session = evaluator->session, .model = evaluator->model};
    MLPC_TRY(mlpc_read_prefix(pool, &original, &prefix, shared, &evaluator->prefix, error));
    original.hook = &(mlpc_mlp_hook){record_states, evaluator, NULL};
    for (size_t index = 0; index < count; index++) {
        const mlpc_request request = request_for(evaluator, index, &evaluator->prefix);
        MLPC_TRY(mlpc_run_requests(&original, &request, 1, error));
        mlpc_progress_update(progress, "original", "documents", index + 1, count);
    }
    evaluator->states = states;
    evaluator->head = mlpc_model_slice(evaluator->model, 0, 0);
    evaluator->model = &evaluator->head;
    evaluator->source = (mlpc_state_source){read_states, evaluator};
    mlpc_session_narrow(evaluator->session, evaluator->model, &evaluator->source);
    return MLPC_OK;
}

/* Both rows of logits become probabilities. */
static void score_position(const mlpc_evaluator *evaluator, const mlpc_passage *passage,
                           size_t position, float *original, float *variant, float *differences,
                           score *total) {
    const mlpc_kernels *kernels = evaluator->model->backend->kernels;
    const size_t vocabulary = evaluator->model->vocabulary;
    const bool agrees =
        kernels->argmax(original, vocabulary) == kernels->argmax(variant, vocabulary);
    const bool has_target =
        position + 1 < passage->length && passage->kinds[position + 1] != MLPC_KIND_IMAGE;
    total->answer_changes |= !agrees && has_target && position + 1 >= passage->prompt_length;
    if (!evaluator->scores_all && passage->kinds[position] != MLPC_KIND_GENERATED) {
        return;
    }
    /* log p - log q = (a - b) - (log Σ exp a - log Σ exp b) */
    kernels->add_scaled(differences, original, -1, variant, vocabulary);
    const double shift =
        kernels->softmax(original, 1, vocabulary) - kernels->softmax(variant, 1, vocabulary);
    double divergence = 0;
#pragma omp simd reduction(+ : divergence)
    for (size_t token = 0; token < vocabulary; token++) {
        divergence += original[token] * (differences[token] - shift);
    }
    total->positions++;
    total->agreements += agrees;
    total->divergence += fmax(divergence, 0);
    if (has_target) {
        total->targets++;
        total->extra_loss += differences[passage->tokens[position + 1]] - shift;
    }
}

static void add_score(score *total, const score *more) {
    total->positions += more->positions;
    total->agreements += more->agreements;
    total->targets += more->targets;
    total->divergence += more->divergence;
    total->extra_loss += more->extra_loss;
    total->answer_changes |= more->answer_changes;
}

/* The logits that one model gave in a step. */
typedef struct logit_rows {
    size_t position;
    size_t count;
    float *values;
} logit_rows;

static void note_logits(void *context, size_t position, size_t count, float *logits) {
    logit_rows *noted = context;
    noted->position = position;
    noted->count = count;
    noted->values = logits;
}

enum { VARIANT, ORIGINAL, SIDES };

typedef struct scoring {
    const mlpc_evaluator *evaluator;
    const mlpc_passage *passage;
    mlpc_engine engines[SIDES];
    mlpc_slot slots[SIDES];
    logit_rows logits[SIDES];
    score rows[MLPC_BATCH_LOGITS];
} scoring;

static void score_rows(void *context, mlpc_indices range) {
    scoring *job = context;
    const size_t vocabulary = job->evaluator->model->vocabulary;
    for (size_t row = range.first; row < range.end; row++) {
        score_position(job->evaluator, job->passage, job->logits->position + row,
                       job->logits[ORIGINAL].values + row * vocabulary,
                       job->logits[VARIANT].values + row * vocabulary,
                       job->evaluator->differences + range.thread * vocabulary, &job->rows[row]);
    }
}

/* The original follows the variant step by step, so that both have the same rows' logits. */
static mlpc_status score_step(scoring *job, score *total, mlpc_error *error) {
    job->logits[VARIANT].count = 0;
    for (size_t side = 0; side < SIDES; side++) {
        const mlpc_slot *slot = &job->slots[side];
        MLPC_TRY(mlpc_engine_step(&job->engines[side], error));
        MLPC_FAIL_IF(slot->status != MLPC_OK, error, slot->status, "%s", slot->failure.message);
        job->slots[ORIGINAL].horizon = job->slots[VARIANT].sequence.length;
    }
    const size_t rows = job->logits[VARIANT].count;
    memset(job->rows, 0, rows * sizeof *job->rows);
    mlpc_parallel_for(job->evaluator->model->backend->threads, rows, score_rows, job);
    for (size_t row = 0; row < rows; row++) {
        add_score(total, &job->rows[row]);
    }
    return MLPC_OK;
}

static mlpc_status score_passage(mlpc_pool *pool, const mlpc_evaluator *evaluator,
                                 const mlpc_generation *variant, const mlpc_sequence *start,
                                 size_t index, mlpc_error *error) {
    scoring job = {evaluator, &evaluator->passages.items[index],
                   .engines = {mlpc_engine_of(variant),
                               {.model = evaluator->model, .session = evaluator->session}}};
    /* Remembered states leave only the head, which has no state, and needs no earlier row. */
    const mlpc_sequence skipped = {.length = first_scored(evaluator, index)};
    const mlpc_sequence *starts[SIDES] = {start, evaluator->states != NULL ? &skipped : NULL};
    mlpc_status status = MLPC_OK;
    for (size_t side = 0; side < SIDES && status == MLPC_OK; side++) {
        mlpc_request request = request_for(evaluator, index, starts[side]);
        request.on_logits = note_logits;
        request.context = &job.logits[side];
        status = mlpc_engine_add(pool, &job.engines[side], &request, &job.slots[side], error);
    }
    evaluator->scores[index] = (score){0};
    while (status == MLPC_OK && job.slots[VARIANT].is_active) {
        status = score_step(&job, &evaluator->scores[index], error);
    }
    mlpc_engine_clear(&job.engines[VARIANT]);
    mlpc_engine_clear(&job.engines[ORIGINAL]);
    return status;
}

/* Positions of one document are not independent, so the uncertainty is taken over documents. */
static double standard_error(const score *scores, size_t count, const mlpc_comparison *comparison) {
    double squares = 0;
    for (size_t index = 0; index < count; index++) {
        const double deviation =
            scores[index].divergence - comparison->kl * (double)scores[index].positions;
        squares += deviation * deviation;
    }
    return count < 2 ? NAN
                     : sqrt(squares * (double)count / (double)(count - 1)) /
                           (double)comparison->positions;
}

static void summarise(const mlpc_passage *passages, const score *scores,
                      mlpc_comparison *comparison) {
    score total = {0};
    size_t answered = 0;
    size_t unchanged = 0;
    for (size_t index = 0; index < comparison->documents; index++) {
        add_score(&total, &scores[index]);
        const bool has_answer = passages[index].prompt_length < passages[index].length;
        answered += has_answer;
        unchanged += has_answer && !scores[index].answer_changes;
    }
    comparison->positions = total.positions;
    comparison->kl = total.divergence * mlpc_ratio(1, total.positions);
    comparison->kl_standard_error = standard_error(scores, comparison->documents, comparison);
    comparison->top1_agreement = mlpc_ratio(total.agreements, total.positions);
    comparison->same_answer_rate = mlpc_ratio(unchanged, answered);
    comparison->perplexity_ratio = exp(total.extra_loss * mlpc_ratio(1, total.targets));
}

mlpc_status mlpc_evaluator_compare_part(mlpc_evaluator *evaluator, const mlpc_generation *variant,
                                        mlpc_eval_part part, mlpc_comparison *comparison,
                                        mlpc_error *error) {
    const bool remembers = evaluator->states != NULL;
    const mlpc_sequence *start = remembers && part.shares_prefix ? &evaluator->prefix : NULL;
    evaluator->next_state =
        remembers ? evaluator->states + count_states(evaluator, part.first) : NULL;
    for (size_t done = 0; done < part.count; done++) {
        mlpc_pool scratch = {0};
        const mlpc_status status =
            score_passage(&scratch, evaluator, variant, start, part.first + done, error);
        mlpc_pool_clear(&scratch);
        MLPC_TRY(status);
        mlpc_progress_update(variant->progress, variant->task, "documents", done + 1, part.count);
    }
    *comparison = (mlpc_comparison){.documents = part.count};
    summarise(evaluator->passages.items + part.first, evaluator->scores + part.first, comparison);
    return MLPC_OK;
}

mlpc_status mlpc_evaluator_compare(mlpc_evaluator *evaluator, const mlpc_generation *variant,
                                   size_t count, mlpc_comparison *comparison, mlpc_error *error) {
    return mlpc_evaluator_compare_part(evaluator, variant, (mlpc_eval_part){.count = count},
                                       comparison, error);
}
