/* The finished units of an unfinished output, so that a stage which was stopped can go on.
 *
 * A unit is some files in the output's staging folder and a few bytes of state. Its record is
 * written after them and has their checksums, so nothing half written is ever taken for finished.
 * A journal serves only the release that wrote it. */
#ifndef MLPC_FORMATS_JOURNAL_H
#define MLPC_FORMATS_JOURNAL_H

#include "base/hash.h"
#include "base/output.h"
#include "base/progress.h"
#include "formats/saved.h"

/* What the user allows, where an earlier run has left something. */
typedef struct mlpc_rerun {
    bool force;
    bool resume;
    bool is_scratch; /* in place of `resume`: a step of a job that has a journal of its own */
} mlpc_rerun;

static inline bool mlpc_rerun_reuses_finished(mlpc_rerun rerun) {
    return rerun.resume || (rerun.is_scratch && !rerun.force);
}

/* If not, a finished output can be refused before the job is known. */
static inline bool mlpc_rerun_allows_finished(mlpc_rerun rerun) {
    return rerun.force || mlpc_rerun_reuses_finished(rerun);
}

/* Takes the status of opening a finished output. A damaged one may be replaced like any other. */
static inline mlpc_status mlpc_rerun_excuses(mlpc_rerun rerun, mlpc_status status) {
    const bool is_damage = !mlpc_is_system_failure(status);
    return is_damage && (rerun.force || rerun.is_scratch) ? MLPC_OK : status;
}

/* What stands where the output goes. */
typedef enum mlpc_standing {
    MLPC_NOTHING_STANDS,
    MLPC_OTHER_STANDS,
    MLPC_RESULT_STANDS /* the job's own, and the rerun accepts it */
} mlpc_standing;

/* Sets what is known without reading the output. If true, the caller must read it, and set
 * MLPC_RESULT_STANDS if it is the job's. */
static inline bool mlpc_standing_is_open(bool occupied, mlpc_rerun rerun, mlpc_standing *standing) {
    *standing = occupied ? MLPC_OTHER_STANDS : MLPC_NOTHING_STANDS;
    return occupied && mlpc_rerun_reuses_finished(rerun);
}

/* For an output whose JSON file of this `name` has its "job_sha256". */
mlpc_status mlpc_standing_from_json(mlpc_pool *pool, const mlpc_output *output, const char *name,
                                    mlpc_rerun rerun, const mlpc_digest *job,
                                    mlpc_standing *standing, mlpc_error *error);

typedef struct mlpc_journal mlpc_journal;

/* Moves the output's staging folder to where it outlives the process, and leaves there only the
 * sound units of this `job`. `pool` owns the journal, and is the output's or ends before it.
 * The result is NULL if nothing is left to do. */
mlpc_status mlpc_journal_open(mlpc_pool *pool, mlpc_output *output, mlpc_rerun rerun,
                              mlpc_standing standing, const mlpc_digest *job,
                              const mlpc_progress *progress, mlpc_journal **result,
                              mlpc_error *error);

/* A journal outlives its pool if it has a unit and its output was not committed. This overrules
 * that, for work that lies elsewhere or is done with. */
void mlpc_journal_keep(mlpc_journal *journal, bool keeps);

/* The unit takes the files that no other has. One of the same name is replaced. */
mlpc_status mlpc_journal_record(mlpc_journal *journal, const char *unit, const void *state,
                                size_t size, mlpc_error *error);
/* The same for files that are still growing. Whoever recalls it must check them. */
mlpc_status mlpc_journal_record_growing(mlpc_journal *journal, const char *unit, const void *state,
                                        size_t size, mlpc_error *error);

static inline mlpc_path mlpc_layer_unit(size_t layer) {
    return mlpc_path_format("layer_%02zu", layer);
}

/* The state of a unit that an earlier run finished. It stands until the unit is recorded again. */
mlpc_saved mlpc_journal_restore(const mlpc_journal *journal, const char *unit);

#endif
