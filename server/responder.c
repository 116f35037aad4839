#include "server/responder.h"

#include <malloc.h>
#include <microhttpd.h>

#include "server/log.h"

static size_t count_answers(const mlpc_responder *self) {
    size_t count = 0;
    for (const mlpc_instance *each = self->instance; each != NULL; each = each->older) {
        count += each->engine.slot_count;
    }
    return count;
}

bool mlpc_responder_is_idle(const mlpc_responder *self) {
    return count_answers(self) == 0 && self->held == NULL;
}

/* A full disk should cost neither the answer nor a warning for each request. */
static void log_conversation(mlpc_responder *self, const mlpc_answer *answer) {
    const mlpc_instance *instance = answer->task->instance;
    mlpc_error error;
    const mlpc_log_entry entry = {.request = &answer->task->job->request,
                                  .system = instance->settings.system,
                                  .model = instance->engine.model->location.name.text,
                                  .events = &answer->events,
                                  .choice = answer->choice};
    const bool failed = mlpc_log_append(self->log, &entry, &error) != MLPC_OK;
    if (failed && !self->log_has_failed) {
        mlpc_progress_note(self->progress, "conversations are not being logged: %s", error.message);
    }
    self->log_has_failed = failed;
}

/* The cause names files of the server, which are no client's business. */
static void report_failure(mlpc_responder *self, mlpc_job *job, const mlpc_error *cause) {
    mlpc_refusal *refusal = &job->outcome.refusal;
    mlpc_progress_note(self->progress, "a request failed: %s", cause->message);
    if (cause->status == MLPC_ERROR_CHECKSUM || cause->status == MLPC_ERROR_CORRUPT) {
        atomic_store(&self->metrics->has_damage, true);
    }
    refusal->http_status = MHD_HTTP_INTERNAL_SERVER_ERROR;
    mlpc_error_set(&refusal->error, cause->status, "the model failed; see the server's output");
}

/* Before an answer has begun, whatever is not the system's fault is the client's. */
static mlpc_status refuse(mlpc_responder *self, mlpc_job *job, const mlpc_error *cause) {
    if (mlpc_is_system_failure(cause->status)) {
        report_failure(self, job, cause);
    } else {
        job->outcome.refusal.http_status = MHD_HTTP_BAD_REQUEST;
        job->outcome.refusal.error = *cause;
    }
    return cause->status == MLPC_ERROR_DEVICE ? cause->status : MLPC_OK;
}

static void finish_job(mlpc_responder *self, mlpc_job *job) {
    mlpc_cache_setup_check_drift(&self->instance->setup, self->progress);
    mlpc_metrics_count_work(self->metrics, &job->outcome, self->instance);
    mlpc_queue_publish(self->queue, job, MLPC_JOB_DONE, (mlpc_text){"", 0});
}

/* Ends a task that has nothing more to do. */
static void settle(mlpc_responder *self, mlpc_task *task) {
    const bool starts_no_more =
        task->started == mlpc_choice_count(&task->job->request) || mlpc_task_is_given_up(task);
    if (task == self->held && starts_no_more) {
        self->held = NULL;
    }
    if (task != self->held && task->running == 0) {
        finish_job(self, task->job);
        mlpc_pool_clear(&task->pool);
    }
}

static mlpc_status replace_instance(mlpc_responder *self, mlpc_error *error) {
    mlpc_instance *next;
    MLPC_TRY(mlpc_instance_open(&self->options, self->progress, &next, error));
    const char *ours = self->instance->engine.model->location.name.text;
    const char *theirs = next->engine.model->location.name.text;
    if (strcmp(ours, theirs) != 0) {
        mlpc_error_set(error, MLPC_ERROR_INPUT,
                       "the cache is now for %s, not %s; restart to serve another model", theirs,
                       ours);
        mlpc_instance_close(next);
        return MLPC_ERROR_INPUT;
    }
    next->older = self->instance;
    self->instance = next;
    return MLPC_OK;
}

static void reload(mlpc_responder *self, mlpc_job *job) {
    mlpc_error error;
    if (mlpc_instance_is_current(self->instance) && !atomic_load(&self->metrics->has_damage)) {
        return;
    }
    job->outcome.has_reloaded = replace_instance(self, &error) == MLPC_OK;
    if (job->outcome.has_reloaded) {
        atomic_store(&self->metrics->has_damage, false);
        mlpc_progress_note(self->progress, "new requests get %s as it is now",
                           self->instance->setup.plan.config.name);
        return;
    }
    mlpc_progress_note(self->progress, "the old table stays in use: %s", error.message);
    job->outcome.refusal.http_status = MHD_HTTP_CONFLICT;
    mlpc_error_set(
        &job->outcome.refusal.error, error.status,
        "the cache cannot be loaded, so the old table stays in use; see the server's output");
}

/* Leaves the job held, or done. */
static mlpc_status take(mlpc_responder *self, mlpc_job *job, mlpc_error *error) {
    if (job->request.api == MLPC_API_RELOAD) {
        reload(self, job);
        finish_job(self, job);
        return MLPC_OK;
    }
    mlpc_pool pool = {0};
    mlpc_task *task = MLPC_NEW(&pool, mlpc_task, 1);
    if (task == NULL) {
        mlpc_out_of_memory(error);
        report_failure(self, job, error);
        finish_job(self, job);
        return MLPC_OK;
    }
    *task = (mlpc_task){pool, job, self->queue, .instance = self->instance};
    self->held = task;
    self->is_short_of_memory = false;
    return mlpc_task_prepare(task, error) == MLPC_OK ? MLPC_OK : refuse(self, job, error);
}

/* A prompt's other answers wait until it has been read, and so need not read it again. */
static bool must_wait(const mlpc_responder *self, const mlpc_task *task) {
    const size_t answers = task->job->request.answers;
    return self->is_short_of_memory ||
           (task->started % answers > 0 && task->prompts_read <= task->started / answers);
}

static mlpc_status start_answer(mlpc_responder *self, mlpc_task *task, mlpc_error *error) {
    mlpc_status status = mlpc_task_check_memory(task, error);
    self->is_short_of_memory = status == MLPC_ERROR_INPUT && count_answers(self) > 0;
    if (self->is_short_of_memory) {
        return MLPC_OK;
    }
    status = status == MLPC_OK ? mlpc_task_start_answer(task, error) : status;
    return status == MLPC_OK ? MLPC_OK : refuse(self, task->job, error);
}

static mlpc_status start_jobs(mlpc_responder *self, mlpc_error *error) {
    for (;;) {
        if (self->held != NULL) {
            settle(self, self->held);
        }
        mlpc_task *held = self->held;
        if (count_answers(self) >= self->options.workload.batch ||
            (held != NULL && must_wait(self, held))) {
            return MLPC_OK;
        }
        if (held != NULL) {
            MLPC_TRY(start_answer(self, held, error));
            continue;
        }
        mlpc_job *job = mlpc_queue_take(self->queue, count_answers(self) == 0);
        if (job == NULL) {
            return MLPC_OK;
        }
        MLPC_TRY(take(self, job, error));
    }
}

/* With a `failure`, the engine's answers have all ended in it. */
static void end_answer(mlpc_responder *self, mlpc_answer *answer, const mlpc_error *failure) {
    mlpc_task *task = answer->task;
    mlpc_error own;
    if (failure != NULL || mlpc_answer_conclude(answer, &own) != MLPC_OK) {
        report_failure(self, task->job, failure != NULL ? failure : &own);
    } else if (self->log != NULL && task->job->request.messages != NULL &&
               !mlpc_task_is_given_up(task)) {
        log_conversation(self, answer);
    }
    mlpc_answer_free(answer);
    self->is_short_of_memory = false;
    settle(self, task);
}

/* `status` is that of the step so far. After a device's failure, nothing goes on. */
static mlpc_status step_engine(mlpc_responder *self, mlpc_engine *engine, mlpc_status status,
                               mlpc_error *error) {
    const mlpc_engine before = *engine;
    const double began = mlpc_seconds();
    if (status != MLPC_OK) {
        mlpc_engine_clear(engine);
    } else if (before.slot_count > 0) {
        status = mlpc_engine_step(engine, error);
        mlpc_metrics_count_time(self->metrics, mlpc_seconds() - began);
    }
    for (size_t index = 0; index < before.slot_count; index++) {
        if (!before.slots[index]->is_active) {
            end_answer(self, before.slots[index]->request.context,
                       status != MLPC_OK ? error : NULL);
        }
    }
    return status == MLPC_ERROR_DEVICE ? status : MLPC_OK;
}

static void close_drained(mlpc_responder *self) {
    for (mlpc_instance **link = &self->instance->older; *link != NULL;) {
        mlpc_instance *old = *link;
        if (old->engine.slot_count > 0) {
            link = &old->older;
            continue;
        }
        *link = old->older;
        mlpc_metrics_retire(self->metrics, &old->setup);
        mlpc_instance_close(old);
        malloc_trim(0);
    }
}

mlpc_status mlpc_responder_step(mlpc_responder *self, mlpc_error *error) {
    mlpc_status status = start_jobs(self, error);
    for (mlpc_instance *each = self->instance; each != NULL; each = each->older) {
        status = step_engine(self, &each->engine, status, error);
    }
    for (mlpc_instance *each = self->instance; status != MLPC_OK && each != NULL;
         each = each->older) {
        step_engine(self, &each->engine, status, error);
    }
    if (status != MLPC_OK && self->held != NULL) {
        report_failure(self, self->held->job, error);
        settle(self, self->held);
    }
    close_drained(self);
    return status;
}

mlpc_api_request mlpc_responder_defaults(const mlpc_responder *self) {
    const mlpc_workload_options *options = &self->options.workload;
    /* A table's own limit only says how much of each answer it was built on. */
    const size_t length = options->settings.max_new_tokens;
    return (mlpc_api_request){.max_new_tokens = length != MLPC_NOT_GIVEN ? length : 0,
                              .sampling = options->sampling,
                              .seed = options->source.seed,
                              .has_seed = options->source.seed != MLPC_NOT_GIVEN};
}

static void close_instances(void *responder) {
    for (mlpc_responder *self = responder; self->instance != NULL;) {
        mlpc_instance *newest = self->instance;
        self->instance = newest->older;
        mlpc_instance_close(newest);
    }
}

mlpc_status mlpc_responder_open(mlpc_pool *pool, mlpc_responder *self, mlpc_error *error) {
    MLPC_TRY(self->log != NULL ? mlpc_log_check(self->log, error) : MLPC_OK);
    MLPC_TRY(mlpc_instance_open(&self->options, self->progress, &self->instance, error));
    mlpc_pool_adopt(pool, self, close_instances);
    return mlpc_pool_check(pool, error);
}
