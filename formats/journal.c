/* A record is a file named after its unit: the state, then each file's name and seal, and last a
 * CRC-32 of all that. */
#include "formats/journal.h"

#include <libdeflate.h>
#include <string.h>

#include "formats/json.h"

#define JOB_NAME "job"
#define REPLACING_NAME "replacing"
#define UNITS_NAME "units"
#define UNSEALED SIZE_MAX

typedef struct seal {
    size_t size;
    size_t crc;
} seal;

typedef struct record {
    struct record *next;
    const char *unit;
    mlpc_saved state; /* none if this run recorded it */
    mlpc_names files;
} record;

struct mlpc_journal {
    mlpc_pool pool;
    mlpc_output *output;
    const mlpc_progress *progress;
    mlpc_path units;
    record *records;
};

static void add_to_seal(void *context, const void *bytes, size_t size) {
    seal *sum = context;
    *sum = (seal){sum->size + size, libdeflate_crc32((uint32_t)sum->crc, bytes, size)};
}

static mlpc_path staged(const mlpc_journal *journal, const char *file) {
    return mlpc_path_join(journal->output->staging.text, file);
}

static bool is_listed(const mlpc_journal *journal, const char *file) {
    for (const record *each = journal->records; each != NULL; each = each->next) {
        for (size_t index = 0; index < each->files.count; index++) {
            if (strcmp(each->files.items[index], file) == 0) {
                return true;
            }
        }
    }
    return false;
}

static record *find(const mlpc_journal *journal, const char *unit) {
    record *each = journal->records;
    while (each != NULL && strcmp(each->unit, unit) != 0) {
        each = each->next;
    }
    return each;
}

static mlpc_status remember(mlpc_journal *journal, record content, mlpc_error *error) {
    record *own = find(journal, content.unit);
    if (own == NULL) {
        own = MLPC_NEW(&journal->pool, record, 1);
        const char *unit = mlpc_pool_format(&journal->pool, "%s", content.unit);
        MLPC_TRY(mlpc_pool_check(&journal->pool, error));
        *own = (record){.next = journal->records, .unit = unit};
        journal->records = own;
    }
    own->state = content.state;
    own->files = content.files;
    journal->output->keeps_unfinished = true;
    return MLPC_OK;
}

static mlpc_status add(mlpc_journal *journal, const char *unit, bool seals, const void *bytes,
                       size_t size, mlpc_error *error) {
    const mlpc_saved state = {bytes, size};
    MLPC_SCOPED_BUFFER text = {0};
    record *earlier = find(journal, unit);
    if (earlier != NULL) {
        earlier->files.count = 0;
    }
    mlpc_pool *pool = &journal->pool;
    mlpc_names files;
    MLPC_TRY(mlpc_folder_list_files(pool, journal->output->staging.text, &files, error));
    const size_t count = files.count;
    files.count = 0;
    for (size_t index = 0; index < count; index++) {
        const char *file = files.items[index];
        if (!is_listed(journal, file)) {
            const mlpc_path path = staged(journal, file);
            seal sum = {seals ? 0 : UNSEALED, 0};
            MLPC_TRY(seals ? mlpc_file_stream(path.text, add_to_seal, &sum, error)
                           : mlpc_path_sync(path.text, error));
            mlpc_saved_put_run(&text, file, strlen(file) + 1);
            mlpc_buffer_append(&text, &sum, sizeof sum);
            files.items[files.count++] = file;
        }
    }
    MLPC_TRY(mlpc_buffer_check(&text, error));
    const mlpc_saved parts[] = {
        {(const char *)&state.size, sizeof state.size}, state, {text.data, text.size}};
    mlpc_writer writer;
    MLPC_TRY(mlpc_writer_open(&writer, mlpc_path_join(journal->units.text, unit).text, error));
    uint32_t crc = 0;
    for (const mlpc_saved *part = parts; part < parts + MLPC_COUNT(parts); part++) {
        crc = part->size > 0 ? libdeflate_crc32(crc, part->bytes, part->size) : crc;
        mlpc_writer_put(&writer, part->bytes, part->size);
    }
    mlpc_writer_put(&writer, &crc, sizeof crc);
    MLPC_TRY(mlpc_writer_close(&writer, error));
    return remember(journal, (record){.unit = unit, .files = files}, error);
}

mlpc_status mlpc_journal_record(mlpc_journal *journal, const char *unit, const void *state,
                                size_t size, mlpc_error *error) {
    return add(journal, unit, true, state, size, error);
}

mlpc_status mlpc_journal_record_growing(mlpc_journal *journal, const char *unit, const void *state,
                                        size_t size, mlpc_error *error) {
    return add(journal, unit, false, state, size, error);
}

mlpc_saved mlpc_journal_restore(const mlpc_journal *journal, const char *unit) {
    const record *own = find(journal, unit);
    return own != NULL ? own->state : (mlpc_saved){0};
}

static mlpc_status check_seal(const char *path, seal expected, mlpc_error *error) {
    seal sum = {0};
    if (expected.size == UNSEALED) {
        return MLPC_OK;
    }
    MLPC_FAIL_IF(!mlpc_path_exists(path), error, MLPC_ERROR_CORRUPT, "%s: is missing", path);
    MLPC_TRY(mlpc_file_stream(path, add_to_seal, &sum, error));
    MLPC_FAIL_IF(sum.size != expected.size || sum.crc != expected.crc, error, MLPC_ERROR_CORRUPT,
                 "%s: is damaged", path);
    return MLPC_OK;
}

static mlpc_status read_record(mlpc_journal *journal, const char *unit, mlpc_error *error) {
    const mlpc_path path = mlpc_path_join(journal->units.text, unit);
    mlpc_mapping file;
    MLPC_TRY(mlpc_file_map(&journal->pool, path.text, &file, error));
    uint32_t crc = 0;
    mlpc_saved end = {(const char *)file.bytes, file.size};
    mlpc_saved rest = mlpc_saved_cut(&end, file.size - sizeof crc);
    MLPC_FAIL_IF(!mlpc_saved_take(&end, &crc, sizeof crc) ||
                     crc != libdeflate_crc32(0, rest.bytes, rest.size),
                 error, MLPC_ERROR_CORRUPT, "%s: is damaged", path.text);
    record content = {.unit = unit, .state = mlpc_saved_cut_run(&rest)};
    content.files.items = MLPC_NEW(&journal->pool, const char *, rest.size / sizeof(seal));
    MLPC_TRY(mlpc_pool_check(&journal->pool, error));
    while (rest.size > 0) {
        const mlpc_saved name = mlpc_saved_cut_run(&rest);
        seal sum;
        MLPC_FAIL_IF(!mlpc_saved_take(&rest, &sum, sizeof sum) || name.size == 0 ||
                         name.bytes[name.size - 1] != '\0' || !mlpc_path_stays_inside(name.bytes),
                     error, MLPC_ERROR_CORRUPT, "%s: is damaged", path.text);
        MLPC_TRY(check_seal(staged(journal, name.bytes).text, sum, error));
        content.files.items[content.files.count++] = name.bytes;
    }
    mlpc_mapping_evict(file.bytes, file.size);
    return remember(journal, content, error);
}

static mlpc_status read_records(mlpc_journal *journal, mlpc_error *error) {
    mlpc_names units;
    MLPC_TRY(mlpc_folder_list(&journal->pool, journal->units.text, &units, error));
    for (size_t index = 0; index < units.count; index++) {
        const char *unit = units.items[index];
        mlpc_error failure;
        const bool is_whole = !mlpc_path_is_temporary(unit);
        const mlpc_status status = is_whole ? read_record(journal, unit, &failure) : MLPC_OK;
        MLPC_FAIL_IF(status != MLPC_OK && status != MLPC_ERROR_CORRUPT, error, status, "%s",
                     failure.message);
        if (status != MLPC_OK) {
            mlpc_progress_note(journal->progress, "%s, so that part is done again",
                               failure.message);
        }
        if (status != MLPC_OK || !is_whole) {
            MLPC_TRY(mlpc_path_remove(mlpc_path_join(journal->units.text, unit).text, error));
        }
    }
    return MLPC_OK;
}

static mlpc_status remove_unlisted(mlpc_journal *journal, mlpc_error *error) {
    mlpc_names files;
    MLPC_TRY(mlpc_folder_list_files(&journal->pool, journal->output->staging.text, &files, error));
    for (size_t index = 0; index < files.count; index++) {
        if (!is_listed(journal, files.items[index])) {
            MLPC_TRY(mlpc_path_remove(staged(journal, files.items[index]).text, error));
        }
    }
    mlpc_folder_remove_empty(journal->output->staging.text);
    return MLPC_OK;
}

/* Empty if there is none. */
static mlpc_status read_job(mlpc_journal *journal, const char *path, mlpc_digest *job,
                            mlpc_error *error) {
    *job = (mlpc_digest){""};
    if (!mlpc_path_exists(path)) {
        return MLPC_OK;
    }
    mlpc_mapping file;
    MLPC_SCOPED_POOL pool = {0};
    MLPC_TRY(mlpc_file_map(&pool, path, &file, error));
    if (file.size != MLPC_DIGEST_LENGTH || !mlpc_digest_parse((const char *)file.bytes, job)) {
        mlpc_progress_note(journal->progress, "%s: is damaged, so the work starts again", path);
    }
    return MLPC_OK;
}

static void release(void *resource) {
    mlpc_journal *journal = resource;
    const mlpc_output *output = journal->output;
    if (output->owns_unfinished && output->keeps_unfinished) {
        mlpc_progress_note(journal->progress,
                           "the work so far is kept in %s; --resume goes on from it",
                           output->holder.text);
    }
    mlpc_pool_clear(&journal->pool);
}

static mlpc_status begin(mlpc_journal *journal, const char *job_path, const mlpc_digest *job,
                         bool goes_on, const char *mark, mlpc_error *error) {
    mlpc_output *output = journal->output;
    if (!goes_on) {
        MLPC_TRY(mlpc_path_remove(job_path, error));
        MLPC_TRY(mlpc_path_remove(output->unfinished.text, error));
    }
    output->owns_unfinished = true;
    output->keeps_unfinished = goes_on;
    output->staging = mlpc_path_join(output->unfinished.text, "new");
    journal->units = mlpc_path_join(output->unfinished.text, UNITS_NAME);
    MLPC_TRY(mlpc_folder_create(output->staging.text, error));
    MLPC_TRY(mlpc_folder_create(journal->units.text, error));
    MLPC_TRY(mark != NULL ? mlpc_file_write(mark, "", 0, error) : MLPC_OK);
    if (!goes_on) {
        return mlpc_file_write(job_path, job->hex, MLPC_DIGEST_LENGTH, error);
    }
    MLPC_TRY(read_records(journal, error));
    output->keeps_unfinished = journal->records != NULL;
    if (journal->records != NULL) {
        mlpc_progress_note(journal->progress, "going on from the work in %s", output->holder.text);
    }
    return remove_unlisted(journal, error);
}

mlpc_status mlpc_standing_from_json(mlpc_pool *pool, const mlpc_output *output, const char *name,
                                    mlpc_rerun rerun, const mlpc_digest *job,
                                    mlpc_standing *standing, mlpc_error *error) {
    if (!mlpc_standing_is_open(output->occupied, rerun, standing)) {
        return MLPC_OK;
    }
    cJSON *root;
    const mlpc_status status =
        mlpc_json_read(pool, mlpc_path_join(output->path, name).text, &root, error);
    const char *theirs =
        status == MLPC_OK ? cJSON_GetStringValue(mlpc_json_get(root, "job_sha256")) : NULL;
    if (theirs != NULL && strcmp(theirs, job->hex) == 0) {
        *standing = MLPC_RESULT_STANDS;
    }
    return mlpc_rerun_excuses(rerun, status);
}

mlpc_status mlpc_journal_open(mlpc_pool *pool, mlpc_output *output, mlpc_rerun rerun,
                              mlpc_standing standing, const mlpc_digest *job,
                              const mlpc_progress *progress, mlpc_journal **result,
                              mlpc_error *error) {
    *result = NULL;
    mlpc_journal *journal = MLPC_NEW(pool, mlpc_journal, 1);
    MLPC_TRY(mlpc_pool_check(pool, error));
    *journal = (mlpc_journal){.output = output, .progress = progress};
    mlpc_pool_adopt(pool, journal, release);
    MLPC_TRY(mlpc_pool_check(pool, error));

    const mlpc_path job_path = mlpc_path_join(output->unfinished.text, JOB_NAME);
    mlpc_digest ours;
    mlpc_digest theirs;
    mlpc_hasher hasher = mlpc_hasher_begin_after(job);
    mlpc_hasher_add(&hasher, MLPC_VERSION, sizeof MLPC_VERSION);
    MLPC_TRY(mlpc_hasher_end(&hasher, &ours, error));
    MLPC_TRY(read_job(journal, job_path.text, &theirs, error));
    const bool is_ours = mlpc_digest_equal(&ours, &theirs);
    const bool is_anothers = !is_ours && theirs.hex[0] != '\0';
    /* The same job may have been forced on an output in order to mend it. */
    const mlpc_path mark = mlpc_path_join(output->unfinished.text, REPLACING_NAME);
    const bool was_forced = is_ours && mlpc_path_exists(mark.text);
    if (standing == MLPC_RESULT_STANDS && !was_forced) {
        output->owns_unfinished = !is_anothers;
        mlpc_progress_note(progress, "%s is finished already", output->path);
        return MLPC_OK;
    }
    MLPC_FAIL_IF(is_anothers && rerun.resume, error, MLPC_ERROR_USAGE,
                 "%s: was begun with another model, other input, other flags or another release; "
                 "give those, or leave out --resume to start again",
                 output->holder.text);
    const bool may_replace = rerun.force || rerun.is_scratch || (rerun.resume && was_forced);
    MLPC_FAIL_IF(standing == MLPC_OTHER_STANDS && !may_replace, error, MLPC_ERROR_USAGE,
                 "%s: was finished with another model, other input or other flags; give those, or "
                 "--force to replace it",
                 output->path);
    if (is_anothers) {
        mlpc_progress_note(progress,
                           "%s: held the unfinished work of another job, which is removed",
                           output->holder.text);
    }
    *result = journal;
    return begin(journal, job_path.text, &ours, is_ours && (rerun.resume || !rerun.force),
                 standing != MLPC_NOTHING_STANDS ? mark.text : NULL, error);
}

void mlpc_journal_keep(mlpc_journal *journal, bool keeps) {
    journal->output->keeps_unfinished = keeps;
}
