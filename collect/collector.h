/* The documents of a collection, and passes of the model over them. The model is loaded for each
 * pass and no longer, so that a caller has the memory to itself between them. */
#ifndef MLPC_COLLECT_COLLECTOR_H
#define MLPC_COLLECT_COLLECTOR_H

#include "base/output.h"
#include "collect/options.h"
#include "collect/recorder.h"

/* The splits from `first` up to `end`. */
typedef struct mlpc_splits {
    mlpc_split first;
    mlpc_split end;
} mlpc_splits;

#define MLPC_ALL_SPLITS ((mlpc_splits){MLPC_SPLIT_FIT, MLPC_SPLIT_COUNT})

typedef struct mlpc_collector {
    mlpc_pool *pool; /* that owns it */
    const mlpc_collect_options *options;
    const mlpc_progress *progress;
    mlpc_origin origin; /* without the data's hash */
    mlpc_layers layers;
    mlpc_draw draw;
    mlpc_shard shard;
    mlpc_transcript *transcripts; /* one for each of the draw's documents; empty until it is run */
    const mlpc_capture *finished; /* by an earlier run, in place of any pass; or NULL */
    mlpc_collect_result reading;  /* what reading the files found */
    mlpc_model_sizes model_sizes;
    int threads;
    size_t state_limit;
    int32_t end_of_turn;   /* the model's, which only reading the documents shows */
    size_t peak_memory;    /* during a pass */
    size_t resting_memory; /* between passes, with a pass's capture */
} mlpc_collector;

/* Reads the documents and draws their rows. Refuses if a pass would not fit the memory. The
 * collector borrows `options` and `progress`. */
mlpc_status mlpc_collector_open(mlpc_pool *pool, const mlpc_collect_options *options,
                                const mlpc_progress *progress, mlpc_collector *collector,
                                mlpc_error *error);

/* The part of opening that needs no engine, for a collector that has its pool, options and origin.
 */
mlpc_status mlpc_collector_draw(mlpc_collector *collector, const mlpc_prompts *prompts,
                                mlpc_error *error);

/* The model with a session, for as long as `pool` lives. */
mlpc_status mlpc_collector_load(mlpc_pool *pool, const mlpc_collector *collector,
                                mlpc_generation *generation, mlpc_error *error);

static inline bool mlpc_collector_keeps_images(const mlpc_collector *collector, size_t document) {
    return collector->draw.prompts[document].images.count > 0 &&
           collector->draw.takes[document].split != MLPC_SPLIT_FIT;
}

static inline bool mlpc_collector_has_run(const mlpc_collector *collector, size_t document,
                                          mlpc_splits splits) {
    const mlpc_split split = collector->draw.takes[document].split;
    return collector->transcripts[document].length > 0 && split >= splits.first &&
           split < splits.end;
}

/* Bounds, known before any pass. */
size_t mlpc_collector_rows(const mlpc_collector *collector, mlpc_splits splits);
size_t mlpc_collector_tokens(const mlpc_collector *collector);
size_t mlpc_collector_image_bytes(const mlpc_collector *collector); /* that a corpus keeps */
size_t mlpc_collector_capture_bytes(const mlpc_collector *collector);
/* Twice this is on the disk while one replaces another. */
size_t mlpc_collector_checkpoint_bytes(const mlpc_collector *collector);

/* The first pass over some splits writes their answers. Later ones read those again, and run only
 * the layers from `first_layer` to the last that they record. */
typedef struct mlpc_pass {
    mlpc_splits splits;
    bool rereads;
    const char *folder;
    mlpc_layers layers;
    size_t room; /* as in mlpc_recording */
    size_t first_layer;
    mlpc_residuals *residuals; /* read unless `first_layer` is 0, and written; may be NULL */
    mlpc_journal *journal;     /* of `folder`, for a first pass to go on from; may be NULL */
    bool saves;                /* checkpoints in it, which take room besides */
} mlpc_pass;

/* Writes the layers' files and no other. `capture`, in `pool`, has every document run so far, and
 * the rows of this pass. */
mlpc_status mlpc_collector_run(mlpc_pool *pool, mlpc_collector *collector, const mlpc_pass *pass,
                               mlpc_capture *capture, mlpc_error *error);

/* The steps of a pass that need no engine. The first gives a capture with no rows yet. */
static inline mlpc_capture mlpc_collector_capture(const mlpc_collector *collector,
                                                  const char *folder, mlpc_layers layers) {
    return (mlpc_capture){
        .folder = folder, .origin = collector->origin, .layers = layers, .shard = collector->shard};
}
void mlpc_collector_accept(mlpc_collector *collector, size_t document,
                           const mlpc_transcript *transcript);
mlpc_status mlpc_collector_finish(mlpc_pool *pool, const mlpc_collector *collector,
                                  mlpc_recorder *recorder, mlpc_capture *capture,
                                  mlpc_error *error);

/* The rows that a pass which reads these splits again puts through the model. */
size_t mlpc_collector_reread_rows(const mlpc_collector *collector, mlpc_splits splits);

/* Refuses a whole capture that the disk may not hold. */
mlpc_status mlpc_collector_check_disk(const mlpc_collector *collector, mlpc_error *error);
/* Claims the capture that the options name, until `pool` is cleared. */
mlpc_status mlpc_collect_claim(mlpc_pool *pool, const mlpc_collect_options *options,
                               mlpc_output **output, mlpc_error *error);
/* With a NULL `journal`, the capture is finished already. It is never so if it is to be `fresh`. */
mlpc_status mlpc_collector_open_journal(mlpc_pool *pool, mlpc_collector *collector,
                                        mlpc_output *output, bool fresh, mlpc_journal **journal,
                                        mlpc_error *error);
/* Records every layer in one pass, and commits the capture. */
mlpc_status mlpc_collector_write(mlpc_pool *pool, mlpc_collector *collector, mlpc_output *output,
                                 mlpc_journal *journal, mlpc_error *error);

void mlpc_collector_summarise(const mlpc_collector *collector, mlpc_collect_result *result);

#endif
