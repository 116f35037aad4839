/* distill: replaces attention with Gated DeltaNet and a bounded exact memory, and trains the new
 * parts against the original. */
#ifndef MLPC_DISTILL_DISTILL_H
#define MLPC_DISTILL_DISTILL_H

#include "distill/batches.h"
#include "distill/recall_text.h"

#define MLPC_CONVERTED_MARKER "modeling_allgdn.py"

typedef struct mlpc_distill_options {
    mlpc_workload_options workload;
    mlpc_names foreign; /* other documents, to judge on */
    const char *foreign_column;
    const char *layers; /* NULL for all that have attention */
    bool is_pure;       /* it has no exact memory */
    size_t window;
    size_t store;
    size_t retrieval_store;
    double retrieval_share; /* these two are of the heads */
    double kept_share;
    const char *engram_layers; /* may be NULL */
    mlpc_engram_shape engram;
    size_t steps;       /* of Stage B */
    size_t layer_steps; /* of Stage A, for each layer; MLPC_NOT_GIVEN for as many */
    size_t length;
    size_t context;          /* 0 for the usual */
    double recall_share;     /* of the training windows */
    size_t step_tokens;      /* 0 for `length` */
    double rate_factor;      /* as a factor on both stages' usual ones */
    size_t checkpoint_steps; /* 0 for every few minutes */
    bool skips_trials;
    mlpc_rerun rerun;
} mlpc_distill_options;

#define MLPC_DISTILL_DEFAULTS                                                                      \
    {                                                                                              \
        .workload = MLPC_WORKLOAD_DEFAULTS, .window = 128, .store = 96, .retrieval_store = 4096,   \
        .retrieval_share = 0.125, .recall_share = 0.25,                                            \
        .engram = {.max_order = 3, .heads = 4, .slots = 65536, .values = 128, .taps = 4},          \
        .steps = 1000, .layer_steps = MLPC_NOT_GIVEN, .length = 256, .rate_factor = 1              \
    }

void mlpc_distill_add_flags(mlpc_command *command, mlpc_distill_options *options);

static inline size_t mlpc_layer_steps(const mlpc_distill_options *options) {
    return options->layer_steps != MLPC_NOT_GIVEN ? options->layer_steps : options->steps;
}

/* The models that are judged. */
typedef enum mlpc_stage {
    MLPC_STAGE_TEACHER,
    MLPC_STAGE_ZEROED,
    MLPC_STAGE_A,
    MLPC_STAGE_B,
    MLPC_STAGE_B_WITHOUT_ENGRAM,
    MLPC_STAGE_COUNT
} mlpc_stage;

enum { MLPC_CURVE_POINTS = 16, MLPC_LONGEST_TRIAL = 8000 /* in tokens */ };

/* How far training has come, and what it has measured. A checkpoint holds its bytes. */
typedef struct mlpc_history {
    size_t next_layer; /* of Stage A; past the last once that is done and judged */
    size_t step;       /* of Stage B */
    size_t drawn;      /* windows */
    size_t tokens;
    double seconds;
    double layer_errors[MLPC_MAX_LAYERS][2]; /* NMSE on held-out text, before and after */
    double curve[MLPC_CURVE_POINTS];         /* sums of the steps' losses */
    size_t curve_steps[MLPC_CURVE_POINTS];
    mlpc_judgement held_out[MLPC_STAGE_COUNT];
    mlpc_judgement foreign[MLPC_STAGE_COUNT];
} mlpc_history;

/* Of holding a key-value head to the window; in the pure form, a whole layer. */
typedef struct mlpc_head_effect {
    size_t layer;
    size_t head;
    double kl;        /* on running text */
    double recall_kl; /* on codes from far back */
    size_t store;     /* that it gets */
    size_t stays;     /* whether it is left as attention */
} mlpc_head_effect;

typedef struct mlpc_distillation {
    const mlpc_distill_options *options;
    const mlpc_progress *progress;
    mlpc_workload workload;
    mlpc_prompts foreign_prompts;
    mlpc_tokenizer *tokenizer; /* may be NULL */
    mlpc_network network;
    mlpc_head_effect *heads; /* the most needed first */
    size_t head_count;
    bool are_heads_ranked; /* they are not, if all get the same */
    mlpc_windows training;
    mlpc_windows held_out;
    mlpc_windows foreign;
    mlpc_teaching teaching;
    mlpc_history history;
    mlpc_digest job; /* of everything that decides the result */
    mlpc_output *output;
    mlpc_journal *journal; /* NULL if the output is finished already */
} mlpc_distillation;

/* Trains, and stages the converted model in `output`, whose pool then owns all that `self` holds.
 */
mlpc_status mlpc_distill(mlpc_pool *pool, const mlpc_distill_options *options, mlpc_output *output,
                         const mlpc_progress *progress, mlpc_distillation *self, mlpc_error *error);
/* After the caller has added its own files. */
mlpc_status mlpc_distill_commit(const mlpc_distillation *self, mlpc_error *error);

/* Its steps. The first loads the teacher, reads the documents and makes the network. The second
 * cuts the windows, or takes those of the journal if there is one: answers take long to write, and
 * another processor would write others. */
mlpc_status mlpc_distill_open(mlpc_pool *pool, mlpc_distillation *self, mlpc_error *error);
mlpc_status mlpc_distill_cut(mlpc_pool *pool, mlpc_distillation *self, mlpc_error *error);
/* Lists the heads. `saved` may hold their bytes from an earlier run. */
mlpc_status mlpc_rank_heads(mlpc_pool *pool, mlpc_distillation *job, mlpc_saved saved,
                            mlpc_error *error);
/* Sets their stores. A layer whose heads all stay is no longer converted. */
void mlpc_allot_memory(mlpc_distillation *job);
mlpc_status mlpc_distill_train(mlpc_distillation *job, mlpc_error *error);

/* What a step reads, in whole pieces; and the most that training does. */
size_t mlpc_step_rows(const mlpc_conversion *conversion);
size_t mlpc_training_tokens(const mlpc_distillation *job);
/* About as many rows as ranking puts through the whole teacher. */
size_t mlpc_ranking_rows(const mlpc_distillation *job);

/* After the first step. The first gives a bound on the resident set, and refuses one that is too
 * high. The second also times some pieces. */
mlpc_status mlpc_distill_check_memory(const mlpc_distillation *job, size_t *peak,
                                      mlpc_error *error);
mlpc_status mlpc_distill_forecast(mlpc_distillation *job, size_t trial_tokens,
                                  mlpc_forecast *forecast, mlpc_error *error);

mlpc_status mlpc_save_converted(mlpc_network *network, const mlpc_digest *job, const char *folder,
                                mlpc_error *error);

/* Shell patterns for a converted model's own files, ending with NULL. */
extern const char *const mlpc_converted_files[];

/* The checkpoint is replaced all at once. Reading an absent one changes nothing. */
mlpc_path mlpc_training_path(const mlpc_distillation *self);
mlpc_status mlpc_training_save(mlpc_distillation *self, mlpc_error *error);
mlpc_status mlpc_training_restore(mlpc_distillation *self, mlpc_error *error);

#endif
