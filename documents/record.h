/* Chooses the field of a file's records, and makes a document of each record. A record is a JSON
 * value, or a table's row as an object of strings. */
#ifndef MLPC_DOCUMENTS_RECORD_H
#define MLPC_DOCUMENTS_RECORD_H

#include "documents/fields.h"
#include "documents/nested.h"
#include "documents/reading.h"

/* Where other programs keep their conversations, best first. NULL after the last. */
const char *mlpc_log_field(size_t index);

/* One field serves the whole file, and any record may be the first to have it. */
typedef struct mlpc_field_survey {
    size_t rank; /* of the best candidate that has a value, or SIZE_MAX */
    bool has_group;
    bool has_objects;
    bool has_records;
    bool has_batch_output;
    mlpc_column_list names;
} mlpc_field_survey;

mlpc_field_survey mlpc_survey_start(const mlpc_document_fields *fields);
mlpc_status mlpc_survey_add(mlpc_field_survey *survey, const mlpc_document_fields *fields,
                            const cJSON *record, mlpc_error *error);

/* Whether no further record could change the choice. */
static inline bool mlpc_survey_is_settled(const mlpc_field_survey *survey) {
    return survey->rank == 0 && survey->has_group;
}

typedef struct mlpc_record_shape {
    const char *field;
    bool is_question; /* a string there is a user's turn, whose answer may stand beside it */
} mlpc_record_shape;

/* Refuses a file whose records lack a field that is needed. */
mlpc_status mlpc_survey_choose(const mlpc_field_survey *survey, const mlpc_reading *reading,
                               mlpc_record_shape *shape, mlpc_error *error);

/* Fills in a document whose line is set. It borrows from the record and from `pool`. */
mlpc_status mlpc_record_read(mlpc_pool *pool, const mlpc_reading *reading, mlpc_record_shape shape,
                             const cJSON *record, mlpc_document *document, mlpc_error *error);

#endif
