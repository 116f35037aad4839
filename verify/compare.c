/* The original and the cached model, side by side on the same tokens, with all layers on together.
 */
#include "base/size.h"
#include "model/footprint.h"
#include "verify/steps.h"

typedef struct score {
    size_t positions;
    size_t agreements;
    size_t targets; /* positions whose next token is known */
    double divergence;
    double extra_loss; /* the cached model's negative log-likelihood, less the original's */
    bool answer_changes;
} score;

typedef struct comparing {
    const mlpc_model *model;
    bool scores_all;
    mlpc_session *original;
    mlpc_session *cached;
    mlpc_mlp_hook hook;
    float *differences; /* [vocabulary] */
} comparing;

/* Both rows of logits become probabilities. */
static void score_position(const comparing *work, const mlpc_transcript *transcript,
                           size_t prompt_length, size_t position, float *original, float *cached,
                           score *total) {
    const mlpc_kernels *kernels = work->model->backend->kernels;
    const size_t vocabulary = work->model->vocabulary;
    const bool agrees =
        kernels->argmax(original, vocabulary) == kernels->argmax(cached, vocabulary);
    const bool has_target = position + 1 < transcript->length;
    total->answer_changes |= !agrees && has_target && position + 1 >= prompt_length;
    if (!work->scores_all && transcript->kinds[position] != MLPC_KIND_GENERATED) {
        return;
    }
    /* log p - log q = (a - b) - (log Σ exp a - log Σ exp b) */
    kernels->add_scaled(work->differences, original, -1, cached, vocabulary);
    const double shift =
        kernels->softmax(original, 1, vocabulary) - kernels->softmax(cached, 1, vocabulary);
    double divergence = 0;
#pragma omp simd reduction(+ : divergence)
    for (size_t token = 0; token < vocabulary; token++) {
        divergence += original[token] * (work->differences[token] - shift);
    }
    total->positions++;
    total->agreements += agrees;
    total->divergence += fmax(divergence, 0);
    if (has_target) {
        total->targets++;
        total->extra_loss += work->differences[transcript->tokens[position + 1]] - shift;
    }
}

/* The head costs a fifth of a small model, so it runs only from where its logits matter. */
static size_t first_scored(const comparing *work, const mlpc_transcript *transcript) {
    size_t position = 0;
    while (!work->scores_all && position + 1 < transcript->length &&
           transcript->kinds[position + 1] != MLPC_KIND_GENERATED) {
        position++;
    }
    return position;
}

static mlpc_status score_document(mlpc_pool *pool, const comparing *work,
                                  const mlpc_transcript *transcript, size_t prompt_length,
                                  score *total, mlpc_error *error) {
    const mlpc_model *model = work->model;
    mlpc_sequence original;
    mlpc_sequence cached;
    MLPC_TRY(mlpc_sequence_create(pool, model, transcript->read, NULL, &original, error));
    MLPC_TRY(mlpc_sequence_create(pool, model, transcript->read, NULL, &cached, error));
    const size_t first = first_scored(work, transcript);
    for (size_t start = 0; start < transcript->read; start = original.length) {
        const size_t scored = mlpc_max(start, first);
        const size_t end = mlpc_min(transcript->read,
                                    mlpc_min(start + MLPC_BATCH_ROWS, scored + MLPC_BATCH_LOGITS));
        mlpc_segment segment = {.sequence = &original,
                                .tokens = transcript->tokens + start,
                                .kinds = transcript->kinds + start,
                                .count = end - start,
                                .logit_count = end - mlpc_min(scored, end)};
        float *original_logits;
        float *cached_logits;
        MLPC_TRY(mlpc_forward(work->original, &segment, 1, NULL, &original_logits, error));
        segment.sequence = &cached;
        MLPC_TRY(mlpc_forward(work->cached, &segment, 1, &work->hook, &cached_logits, error));
        for (size_t row = 0; row < segment.logit_count; row++) {
            score_position(work, transcript, prompt_length, scored + row,
                           original_logits + row * model->vocabulary,
                           cached_logits + row * model->vocabulary, total);
        }
    }
    return MLPC_OK;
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

static void summarise(const mlpc_prompt *prompts, const score *scores,
                      mlpc_comparison *comparison) {
    score total = {0};
    size_t answered = 0;
    size_t unchanged = 0;
    for (size_t index = 0; index < comparison->documents; index++) {
        total.positions += scores[index].positions;
        total.agreements += scores[index].agreements;
        total.targets += scores[index].targets;
        total.divergence += scores[index].divergence;
        total.extra_loss += scores[index].extra_loss;
        answered += prompts[index].max_new_tokens > 0;
        unchanged += prompts[index].max_new_tokens > 0 && !scores[index].answer_changes;
    }
    comparison->positions = total.positions;
    comparison->kl = total.divergence * mlpc_ratio(1, total.positions);
    comparison->kl_standard_error = standard_error(scores, comparison->documents, comparison);
    comparison->top1_agreement = mlpc_ratio(total.agreements, total.positions);
    comparison->same_answer_rate = mlpc_ratio(unchanged, answered);
    comparison->perplexity_ratio = exp(total.extra_loss * mlpc_ratio(1, total.targets));
}

static mlpc_status score_documents(mlpc_pool *pool, const comparing *work,
                                   mlpc_generation generation, const mlpc_prompt *prompts,
                                   size_t count, score *scores, mlpc_error *error) {
    mlpc_transcript *transcripts = MLPC_NEW(pool, mlpc_transcript, count);
    MLPC_TRY(mlpc_pool_check(pool, error));
    generation.task = "answer";
    MLPC_TRY(mlpc_generate(pool, &generation, prompts, count, transcripts, error));
    for (size_t index = 0; index < count; index++) {
        mlpc_pool scratch = {0};
        const mlpc_status status = score_document(&scratch, work, &transcripts[index],
                                                  prompts[index].length, &scores[index], error);
        mlpc_pool_clear(&scratch);
        MLPC_TRY(status);
        mlpc_progress_update(generation.progress, "compare", "documents", index + 1, count);
    }
    return MLPC_OK;
}

mlpc_status mlpc_compare(mlpc_pool *pool, const mlpc_table *table, const mlpc_workload *workload,
                         const mlpc_key_set *seen, const mlpc_progress *progress, mlpc_tally *tally,
                         mlpc_comparison *comparison, mlpc_error *error) {
    const mlpc_prompts *all = &workload->prompts;
    comparing work = {.model = workload->model,
                      .scores_all = workload->settings.raw,
                      .original = workload->generation.session,
                      .differences = MLPC_NEW(pool, float, workload->model->vocabulary)};
    mlpc_prompt *prompts = MLPC_NEW(pool, mlpc_prompt, all->count);
    score *scores = MLPC_NEW(pool, score, all->count);
    MLPC_TRY(mlpc_session_create(pool, work.model, &work.cached, error));
    MLPC_TRY(mlpc_attach(pool, work.model, table, true, tally, &work.hook, error));
    size_t count = 0;
    for (size_t index = 0; index < all->count; index++) {
        if (!mlpc_key_set_has(seen, all->items[index].key)) {
            prompts[count++] = all->items[index];
        }
    }
    if (count == 0) {
        mlpc_progress_note(progress,
                           "nothing measured: the build has seen all %zu documents; give -f "
                           "new ones",
                           all->count);
    }
    mlpc_generation generation = workload->generation;
    generation.progress = progress;
    /* Unless the user caps the resident set, the system may page a table in and out. */
    const size_t mapped = work.model->memory.flag != NULL ? mlpc_table_mapped_bytes(table) : 0;
    MLPC_TRY(mlpc_footprint_limit(&generation, prompts, count,
                                  mapped + mlpc_transcripts_bytes(prompts, count), NULL, error));
    MLPC_TRY(score_documents(pool, &work, generation, prompts, count, scores, error));
    *comparison = (mlpc_comparison){
        .documents = count, .seen_in_build = all->count - count, .dropped = all->dropped};
    summarise(prompts, scores, comparison);
    return MLPC_OK;
}
