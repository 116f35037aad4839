#include "documents/json_records.h"

#include "base/size.h"
#include "documents/conversation.h"
#include "documents/fields.h"
#include "documents/images.h"
#include "documents/values.h"

/* One field serves the whole file, and any record may be the first to have it. */
typedef struct field_survey {
    size_t rank; /* of the best candidate that has a value, or SIZE_MAX */
    bool has_group;
    bool has_objects;
    bool has_records;
    mlpc_column_list names;
} field_survey;

/* The record takes the place of all that `pool` held. */
static mlpc_status next_record(mlpc_json_scanner *scanner, mlpc_pool *pool, mlpc_error *error) {
    scanner->is_log = true;
    mlpc_pool_clear(pool);
    MLPC_TRY(mlpc_json_scanner_next(scanner, pool, error));
    const cJSON *record = scanner->record;
    if (record == NULL || cJSON_IsObject(record) || cJSON_IsString(record) ||
        cJSON_IsNull(record)) {
        return MLPC_OK;
    }
    return mlpc_fail_at(error, scanner->cursor.name, scanner->line,
                        "the record is neither an object nor a string; write it like "
                        "{\"text\": \"...\"} or {\"input_ids\": [1, 2, 3]}");
}

static void survey_record(const cJSON *record, const mlpc_document_fields *fields,
                          field_survey *survey) {
    survey->has_records = true;
    survey->has_objects |= cJSON_IsObject(record);
    for (const cJSON *member = record->child; member != NULL; member = member->next) {
        if (!cJSON_IsNull(member)) {
            survey->rank = mlpc_min(survey->rank, mlpc_column_rank(member->string, fields->column));
            mlpc_column_list_add(&survey->names, member->string);
        }
        survey->has_group =
            survey->has_group || mlpc_column_matches(member->string, fields->group_by);
    }
}

static mlpc_status survey_fields(const mlpc_reading *reading, field_survey *survey,
                                 mlpc_error *error) {
    *survey = (field_survey){.rank = SIZE_MAX, .has_group = reading->fields.group_by == NULL};
    mlpc_json_scanner scanner = mlpc_json_scanner_start(reading->text);
    MLPC_SCOPED_POOL pool = {0};
    mlpc_status status = MLPC_OK;
    while ((survey->rank > 0 || !survey->has_group) &&
           (status = next_record(&scanner, &pool, error)) == MLPC_OK && scanner.record != NULL) {
        survey_record(scanner.record, &reading->fields, survey);
    }
    return status;
}

static mlpc_status choose_field(const mlpc_reading *reading, const char **field,
                                mlpc_error *error) {
    field_survey survey;
    MLPC_TRY(survey_fields(reading, &survey, error));
    const char *file = reading->text.name;
    const char *column = reading->fields.column;
    const char *names = survey.names.text[0] != '\0' ? survey.names.text : "none";
    MLPC_FAIL_IF(survey.has_objects && survey.rank == SIZE_MAX, error, MLPC_ERROR_INPUT,
                 "%s: no record has a field named %s (fields: %s); choose one with --column", file,
                 column != NULL ? column : MLPC_USUAL_FIELDS, names);
    MLPC_FAIL_IF(survey.has_records && !survey.has_group, error, MLPC_ERROR_INPUT,
                 "%s: no record has a field named %s (fields: %s); choose one with --group-by",
                 file, reading->fields.group_by, names);
    *field = survey.has_objects ? mlpc_column_candidate(column, survey.rank) : "text";
    return MLPC_OK;
}

/* Sets `found` to the member of the current record, or to NULL. */
static mlpc_status find_member(const mlpc_json_scanner *scanner, const char *wanted,
                               const cJSON **found, mlpc_error *error) {
    mlpc_column_search search = {.wanted = wanted};
    *found = NULL;
    for (const cJSON *member = scanner->record->child; member != NULL; member = member->next) {
        if (mlpc_column_offer(&search, member->string)) {
            *found = member;
        }
    }
    if (search.match_count > 1) {
        return mlpc_fail_at(error, scanner->cursor.name, scanner->line,
                            "the record has %zu fields named %s; rename or remove all but one",
                            search.match_count, wanted);
    }
    return MLPC_OK;
}

static mlpc_status visit_record(mlpc_pool *pool, const mlpc_reading *reading,
                                const mlpc_json_scanner *scanner, const char *field,
                                mlpc_error *error) {
    mlpc_document document = mlpc_reading_document(reading, scanner->line);
    if (scanner->is_torn) {
        mlpc_document_set_unusable(&document, "a line that was cut short");
        return reading->visit(reading->context, &document, error);
    }
    const cJSON *value = scanner->record;
    if (cJSON_IsObject(value)) {
        MLPC_TRY(find_member(scanner, field, &value, error));
    }
    MLPC_TRY(mlpc_document_set_json(pool, reading->text.name, field, value, &document, error));
    for (mlpc_side_field side = 0;
         side < MLPC_SIDE_FIELD_COUNT && document.form == MLPC_DOCUMENT_MESSAGES; side++) {
        MLPC_TRY(find_member(scanner, mlpc_side_field_name(side), &value, error));
        mlpc_document_set_side_field(pool, side, value, &document);
    }
    const cJSON *images = mlpc_record_images(scanner->record);
    MLPC_TRY(mlpc_document_finish_images(
        pool, images != NULL ? mlpc_document_add_images(pool, images, &document) : NULL, &document,
        error));
    if (reading->fields.group_by != NULL) {
        MLPC_TRY(find_member(scanner, reading->fields.group_by, &value, error));
        MLPC_TRY(mlpc_document_set_group(pool, value, &document, error));
    }
    return reading->visit(reading->context, &document, error);
}

mlpc_status mlpc_json_records_read(const mlpc_reading *reading, mlpc_error *error) {
    const char *field;
    MLPC_TRY(choose_field(reading, &field, error));
    mlpc_json_scanner scanner = mlpc_json_scanner_start(reading->text);
    scanner.cursor.progress = reading->progress;
    MLPC_SCOPED_POOL pool = {0};
    mlpc_status status;
    while ((status = next_record(&scanner, &pool, error)) == MLPC_OK && scanner.record != NULL) {
        MLPC_TRY(visit_record(&pool, reading, &scanner, field, error));
    }
    return status;
}
