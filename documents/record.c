#include "documents/record.h"

#include "base/size.h"
#include "documents/answers.h"
#include "documents/conversation.h"
#include "documents/dialects.h"
#include "documents/images.h"
#include "documents/parquet.h"
#include "documents/values.h"

typedef enum field_kind { TURNS, QUESTION, TEXT } field_kind;

/* These rank after the usual names. */
static const struct {
    const char *name;
    field_kind kind;
} LOG_FIELDS[] = {
    {"conversations", TURNS},
    {"conversation", TURNS},
    {"body.messages", TURNS},
    {"request.messages", TURNS},
    {"request.body.messages", TURNS},
    {"request_body.messages", TURNS},
    {"input.messages", TURNS},
    {"input_messages", TURNS},
    {"instruction", QUESTION},
    {"input", TURNS},
    {"body.input", QUESTION},
    {"request.input", QUESTION},
    {"body.prompt", TEXT},
};

const char *mlpc_log_field(size_t index) {
    return index < MLPC_COUNT(LOG_FIELDS) ? LOG_FIELDS[index].name : NULL;
}

mlpc_field_survey mlpc_survey_start(const mlpc_document_fields *fields) {
    return (mlpc_field_survey){.rank = SIZE_MAX, .has_group = fields->group_by == NULL};
}

static bool has_log_field(mlpc_pool *pool, const cJSON *record, size_t index) {
    const cJSON *value = mlpc_field_find(pool, record, LOG_FIELDS[index].name).value;
    if (LOG_FIELDS[index].kind != TURNS && cJSON_IsString(value)) {
        return true;
    }
    value = mlpc_json_unwrap(pool, value);
    return cJSON_IsArray(value) && mlpc_is_turn(value->child);
}

static void list_nested_names(const cJSON *record, mlpc_column_list *names) {
    for (const cJSON *member = record->child; member != NULL; member = member->next) {
        for (const cJSON *inner = cJSON_IsObject(member) ? member->child : NULL;
             inner != NULL && !names->is_full; inner = inner->next) {
            mlpc_column_list_add(names,
                                 mlpc_path_format("%s.%s", member->string, inner->string).text);
        }
    }
}

mlpc_status mlpc_survey_add(mlpc_field_survey *survey, const mlpc_document_fields *fields,
                            const cJSON *record, mlpc_error *error) {
    MLPC_SCOPED_POOL pool = {0};
    survey->has_records = true;
    survey->has_objects |= cJSON_IsObject(record);
    for (const cJSON *member = record->child; member != NULL; member = member->next) {
        if (!cJSON_IsNull(member)) {
            survey->rank = mlpc_min(survey->rank, mlpc_column_rank(member->string, fields->column));
            mlpc_column_list_add(&survey->names, member->string);
        }
    }
    if (fields->column != NULL && survey->rank > 0) {
        const cJSON *value = mlpc_field_find(&pool, record, fields->column).value;
        survey->rank = value != NULL && !cJSON_IsNull(value) ? 0 : SIZE_MAX;
    }
    for (size_t index = 0; fields->column == NULL && index < MLPC_COUNT(LOG_FIELDS) &&
                           MLPC_USUAL_FIELD_COUNT + index < survey->rank;
         index++) {
        survey->rank =
            has_log_field(&pool, record, index) ? MLPC_USUAL_FIELD_COUNT + index : survey->rank;
    }
    survey->has_group =
        survey->has_group || mlpc_field_find(&pool, record, fields->group_by).value != NULL;
    if (survey->rank == SIZE_MAX || !survey->has_group) {
        list_nested_names(record, &survey->names);
        survey->has_batch_output |=
            mlpc_json_get(record, "custom_id") != NULL && mlpc_json_get(record, "response") != NULL;
    }
    return mlpc_pool_check(&pool, error);
}

mlpc_status mlpc_survey_choose(const mlpc_field_survey *survey, const mlpc_reading *reading,
                               mlpc_record_shape *shape, mlpc_error *error) {
    const char *file = reading->text.name;
    const char *column = reading->fields.column;
    const char *names = survey->names.text[0] != '\0' ? survey->names.text : "none";
    const bool is_missing = survey->has_objects && survey->rank == SIZE_MAX;
    MLPC_FAIL_IF(is_missing && column == NULL && survey->has_batch_output, error, MLPC_ERROR_INPUT,
                 "%s: is a batch's output, which has answers but no questions; give its input "
                 "file, or join the two with: jq -cs 'group_by(.custom_id)[] | add' INPUT OUTPUT",
                 file);
    MLPC_FAIL_IF(is_missing, error, MLPC_ERROR_INPUT,
                 "%s: no record has a field named %s (fields: %s); choose one with --column", file,
                 column != NULL ? column : MLPC_USUAL_FIELDS, names);
    MLPC_FAIL_IF(survey->has_records && !survey->has_group, error, MLPC_ERROR_INPUT,
                 "%s: no record has a field named %s (fields: %s); choose one with --group-by",
                 file, reading->fields.group_by, names);
    if (survey->has_objects && survey->rank >= MLPC_USUAL_FIELD_COUNT) {
        const size_t index = survey->rank - MLPC_USUAL_FIELD_COUNT;
        *shape = (mlpc_record_shape){LOG_FIELDS[index].name, LOG_FIELDS[index].kind == QUESTION};
    } else {
        *shape = (mlpc_record_shape){
            .field = survey->has_objects ? mlpc_column_candidate(column, survey->rank) : "text"};
    }
    return MLPC_OK;
}

static mlpc_status check_unique(const mlpc_reading *reading, const mlpc_field *field,
                                const char *name, size_t line, mlpc_error *error) {
    return field->match_count <= 1
               ? MLPC_OK
               : mlpc_fail_at(error, reading->text.name, line,
                              "the record has %zu fields named %s; rename or remove all but one",
                              field->match_count, name);
}

static void put_turn(cJSON *turns, const char *role, const cJSON *content) {
    cJSON *turn = mlpc_json_put_object(turns, NULL);
    mlpc_json_put_string(turn, "role", role);
    mlpc_json_put_copy(turn, "content", content);
}

/* Alpaca's `history` of pairs comes first, and its `input`, or Dolly's `context`, follows. */
static const cJSON *question_turns(mlpc_pool *pool, const mlpc_field *field) {
    cJSON *turns = mlpc_json_put_array(mlpc_json_new(pool), "turns");
    const cJSON *history = mlpc_json_unwrap(pool, mlpc_field_beside(pool, field, "history").value);
    for (const cJSON *pair = cJSON_IsArray(history) ? history->child : NULL; pair != NULL;
         pair = pair->next) {
        if (cJSON_IsArray(pair)) {
            put_turn(turns, "user", cJSON_GetArrayItem(pair, 0));
            put_turn(turns, "assistant", cJSON_GetArrayItem(pair, 1));
        } else {
            mlpc_json_put_copy(turns, NULL, pair);
        }
    }
    const cJSON *input = mlpc_field_beside(pool, field, "input").value;
    input = mlpc_json_has_content(input) ? input : mlpc_field_beside(pool, field, "context").value;
    const char *more = !mlpc_json_has_content(input) || input == field->value ? ""
                       : cJSON_IsString(input)                                ? input->valuestring
                                               : mlpc_json_print(pool, input, false);
    const char *question = field->value->valuestring;
    const bool has_both = more != NULL && *more != '\0' && *question != '\0';
    const cJSON content = {.type = cJSON_String,
                           .valuestring =
                               mlpc_pool_format(pool, "%s%s%s", question, has_both ? "\n\n" : "",
                                                more != NULL ? more : "")};
    put_turn(turns, "user", &content);
    /* Printing finds a put that failed. */
    return mlpc_json_print(pool, turns, false) != NULL ? turns : NULL;
}

static mlpc_status add_side_fields(mlpc_pool *pool, const mlpc_reading *reading,
                                   const mlpc_field *field, mlpc_document *document,
                                   mlpc_error *error) {
    for (mlpc_side_field side = 0;
         side < MLPC_SIDE_FIELD_COUNT && document->form == MLPC_DOCUMENT_MESSAGES; side++) {
        const char *name = mlpc_side_field_name(side);
        mlpc_field beside = mlpc_field_beside(pool, field, name);
        /* The Responses API's name for it. */
        if (side == MLPC_SIDE_SYSTEM && beside.value == NULL && field->depth > 1 &&
            mlpc_column_matches(field->name, "input")) {
            beside = mlpc_field_beside(pool, field, "instructions");
        }
        MLPC_TRY(check_unique(reading, &beside, name, document->line, error));
        mlpc_document_set_side_field(pool, side, beside.value, document);
    }
    mlpc_document_add_answer(pool, field, document);
    return MLPC_OK;
}

static mlpc_status add_images(mlpc_pool *pool, const mlpc_reading *reading, const mlpc_field *field,
                              mlpc_document *document, mlpc_error *error) {
    const cJSON *images = NULL;
    for (size_t depth = field->depth; images == NULL && depth-- > 0;) {
        const cJSON *parent = field->parents[depth];
        images = cJSON_IsObject(parent) ? mlpc_record_images(parent) : NULL;
    }
    const char *reason = images == NULL ? NULL
                         : reading->is_parquet && mlpc_parquet_embeds_images(images)
                             ? "an image within a Parquet file; save it, and give its path"
                             : mlpc_document_add_images(pool, images, document);
    return mlpc_document_finish_images(pool, reason, document, error);
}

mlpc_status mlpc_record_read(mlpc_pool *pool, const mlpc_reading *reading, mlpc_record_shape shape,
                             const cJSON *record, mlpc_document *document, mlpc_error *error) {
    const mlpc_field field = mlpc_field_find(pool, record, shape.field);
    MLPC_TRY(check_unique(reading, &field, shape.field, document->line, error));
    const cJSON *value = cJSON_IsObject(record) ? field.value : record;
    if (shape.is_question && cJSON_IsString(field.value)) {
        value = question_turns(pool, &field);
    }
    MLPC_TRY(mlpc_document_set_json(pool, reading->text.name, field.name, value, document, error));
    MLPC_TRY(add_side_fields(pool, reading, &field, document, error));
    MLPC_TRY(add_images(pool, reading, &field, document, error));
    const char *group_by = reading->fields.group_by;
    if (group_by == NULL) {
        return MLPC_OK;
    }
    const mlpc_field group = mlpc_field_find(pool, record, group_by);
    MLPC_TRY(check_unique(reading, &group, group_by, document->line, error));
    MLPC_TRY(mlpc_document_set_group(pool, group.value, document, error));
    return mlpc_pool_check(pool, error);
}
