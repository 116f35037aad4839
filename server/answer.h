/* A job on the model's thread: its prompts, and each of its choices from its slot to its events. */
#ifndef MLPC_SERVER_ANSWER_H
#define MLPC_SERVER_ANSWER_H

#include "server/instance.h"
#include "server/parser.h"
#include "server/queue.h"
#include "server/stops.h"

typedef struct mlpc_task {
    mlpc_pool pool; /* owns it */
    mlpc_job *job;
    mlpc_queue *queue;
    mlpc_instance *instance;
    mlpc_prompt *prompts; /* one for each document */
    mlpc_answer_rules rules;
    const mlpc_grammar *grammar; /* may be NULL */
    size_t started;              /* of its choices */
    size_t running;
    size_t prompts_read; /* and so in the prefix cache, for their other answers */
} mlpc_task;

/* Fills in a task that has its first four. */
mlpc_status mlpc_task_prepare(mlpc_task *self, mlpc_error *error);

static inline bool mlpc_task_is_given_up(const mlpc_task *self) {
    return atomic_load(&self->job->is_abandoned) || self->job->outcome.refusal.http_status != 0;
}

/* For the next choice. The failure is MLPC_ERROR_INPUT if it may fit once other answers end. */
mlpc_status mlpc_task_check_memory(const mlpc_task *self, mlpc_error *error);

typedef struct mlpc_answer {
    mlpc_pool pool; /* owns it */
    mlpc_task *task;
    uint32_t choice;
    mlpc_slot slot; /* whose request's context it is */
    mlpc_stop_matcher matcher;
    mlpc_answer_parser parser;
    mlpc_buffer events;
    size_t published;
    float *logits; /* the latest, if logprobs are wanted */
    size_t reasoning_tokens;
} mlpc_answer;

/* Gives the task's next choice to the engine. */
mlpc_status mlpc_task_start_answer(mlpc_task *self, mlpc_error *error);

/* Once its slot is no longer active: publishes its end, and adds it to the job's outcome. */
mlpc_status mlpc_answer_conclude(mlpc_answer *self, mlpc_error *error);
void mlpc_answer_free(mlpc_answer *self);

#endif
