#include "collect/checkpoint.h"

/* So much work comes between two checkpoints, for each second that one takes. */
enum { SECONDS_OF_WORK = 40 };

typedef struct saved_answer {
    size_t document;
    size_t read;
} saved_answer;

static mlpc_path unit_of(const mlpc_pass *pass) {
    return mlpc_path_format("%s_to_%s", mlpc_split_name(pass->splits.first),
                            mlpc_split_name(pass->splits.end - 1));
}

static mlpc_status restore_answers(mlpc_collector *collector, mlpc_saved saved, mlpc_error *error) {
    for (saved_answer answer; mlpc_saved_take(&saved, &answer, sizeof answer);) {
        mlpc_saved tokens = mlpc_saved_cut_run(&saved);
        const size_t count = tokens.size / sizeof(int32_t);
        MLPC_FAIL_IF(answer.document >= collector->draw.count ||
                         count > collector->draw.prompts[answer.document].max_new_tokens,
                     error, MLPC_ERROR_CORRUPT,
                     "%s: its checkpoint is of other documents; give --force in place of --resume",
                     collector->options->output);
        mlpc_transcript *own = &collector->transcripts[answer.document];
        MLPC_TRY(mlpc_transcript_begin(collector->pool, &collector->draw.prompts[answer.document],
                                       own, error));
        mlpc_saved_take(&tokens, own->tokens + own->length, count * sizeof(int32_t));
        memset(own->kinds + own->length, MLPC_KIND_GENERATED, count);
        own->length += count;
        own->read = answer.read;
    }
    return MLPC_OK;
}

mlpc_status mlpc_checkpointer_begin(mlpc_pool *pool, mlpc_checkpointer *self,
                                    mlpc_recording recording, mlpc_mlp_hook *hook,
                                    mlpc_error *error) {
    const mlpc_pass *pass = self->pass;
    mlpc_pool *own = mlpc_pool_child(pool);
    MLPC_TRY(mlpc_pool_check(pool, error));
    if (pass->journal != NULL && !pass->rereads && !pass->saves) {
        mlpc_progress_note(self->collector->progress,
                           "the disk has no room for checkpoints, so this pass cannot be resumed");
    }
    mlpc_saved saved = pass->journal != NULL && !pass->rereads
                           ? mlpc_journal_restore(pass->journal, unit_of(pass).text)
                           : (mlpc_saved){0};
    const mlpc_saved answers = mlpc_saved_cut_run(&saved);
    if (saved.bytes != NULL) {
        recording.saved = saved;
        mlpc_error failure;
        const mlpc_status status =
            mlpc_recorder_create(own, &recording, &self->recorder, hook, &failure);
        mlpc_mapping_evict(saved.bytes, saved.size);
        if (status == MLPC_OK) {
            return restore_answers(self->collector, answers, error);
        }
        MLPC_FAIL_IF(status != MLPC_ERROR_CORRUPT, error, status, "%s", failure.message);
        mlpc_progress_note(self->collector->progress, "%s, so its documents are run again",
                           failure.message);
        mlpc_pool_clear(own);
        recording.saved = (mlpc_saved){0};
        recording.capture->layers = pass->layers;
    }
    return mlpc_recorder_create(own, &recording, &self->recorder, hook, error);
}

static void save_answers(const mlpc_checkpointer *self, mlpc_buffer *state) {
    const mlpc_collector *collector = self->collector;
    const size_t start = mlpc_saved_begin_run(state);
    for (size_t document = 0; document < collector->draw.count; document++) {
        const mlpc_transcript *own = &collector->transcripts[document];
        const size_t first = collector->draw.prompts[document].length;
        if (mlpc_collector_has_run(collector, document, self->pass->splits)) {
            mlpc_buffer_append(state, &(saved_answer){document, own->read}, sizeof(saved_answer));
            mlpc_saved_put_run(state, own->tokens + first, (own->length - first) * sizeof(int32_t));
        }
    }
    mlpc_saved_end_run(state, start);
}

mlpc_status mlpc_checkpointer_save(mlpc_checkpointer *self, bool is_over, mlpc_error *error) {
    const double began = mlpc_seconds();
    if (!self->pass->saves || !self->is_behind || (!is_over && began < self->due)) {
        return MLPC_OK;
    }
    mlpc_buffer state = {0};
    save_answers(self, &state);
    mlpc_recorder_save(self->recorder, &state);
    const mlpc_status status =
        state.failed ? mlpc_out_of_memory(error)
                     : mlpc_journal_record_growing(self->pass->journal, unit_of(self->pass).text,
                                                   state.data, state.size, error);
    mlpc_buffer_free(&state);
    self->is_behind = false;
    self->due = began + SECONDS_OF_WORK * (mlpc_seconds() - began);
    return status;
}
