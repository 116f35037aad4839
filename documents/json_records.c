#include "documents/json_records.h"

#include "documents/parquet.h"
#include "documents/record.h"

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

static mlpc_status choose_shape(const mlpc_reading *reading, mlpc_record_shape *shape,
                                mlpc_error *error) {
    mlpc_field_survey survey = mlpc_survey_start(&reading->fields);
    mlpc_json_scanner scanner = mlpc_json_scanner_start(reading->text);
    MLPC_SCOPED_POOL pool = {0};
    while (!mlpc_survey_is_settled(&survey)) {
        MLPC_TRY(next_record(&scanner, &pool, error));
        if (scanner.record == NULL) {
            break;
        }
        MLPC_TRY(mlpc_survey_add(&survey, &reading->fields, scanner.record, error));
    }
    return mlpc_survey_choose(&survey, reading, shape, error);
}

static mlpc_status visit_record(mlpc_pool *pool, const mlpc_reading *reading,
                                const mlpc_json_scanner *scanner, mlpc_record_shape shape,
                                mlpc_error *error) {
    mlpc_document document = mlpc_reading_document(reading, scanner->line);
    if (scanner->is_torn) {
        mlpc_document_set_unusable(&document, "a line that was cut short");
        return reading->visit(reading->context, &document, error);
    }
    if (reading->is_parquet) {
        mlpc_parquet_remove_padding(scanner->record);
    }
    MLPC_TRY(mlpc_record_read(pool, reading, shape, scanner->record, &document, error));
    return reading->visit(reading->context, &document, error);
}

mlpc_status mlpc_json_records_read(const mlpc_reading *reading, mlpc_error *error) {
    mlpc_record_shape shape;
    MLPC_TRY(choose_shape(reading, &shape, error));
    mlpc_json_scanner scanner = mlpc_json_scanner_start(reading->text);
    scanner.cursor.progress = reading->progress;
    MLPC_SCOPED_POOL pool = {0};
    mlpc_status status;
    while ((status = next_record(&scanner, &pool, error)) == MLPC_OK && scanner.record != NULL) {
        MLPC_TRY(visit_record(&pool, reading, &scanner, shape, error));
    }
    return status;
}
