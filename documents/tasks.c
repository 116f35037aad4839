#include "documents/tasks.h"

#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "documents/images.h"
#include "documents/json_scanner.h"
#include "documents/source.h"

#define SHAPES                                                                                     \
    "give {\"context\": TEXT, \"choices\": [TEXT, ...], \"answer\": N} or {\"contexts\": [TEXT, "  \
    "...], \"continuation\": TEXT, \"answer\": N}"

static const char *text_of(const cJSON *item) {
    return cJSON_IsString(item) ? item->valuestring : NULL;
}

/* Spreadsheets' exports quote their numbers. A "2" that is also a choice could be its text or a
 * place, and is refused. */
static bool get_answer(const cJSON *item, const cJSON *choices, size_t *answer) {
    static const char DIGITS[] = "0123456789";
    const char *text = text_of(item);
    if (text == NULL) {
        return mlpc_json_as_size(item, answer);
    }
    *answer = strtoul(text, NULL, 10);
    bool is_clear = text[0] != '\0' && text[strspn(text, DIGITS)] == '\0';
    for (const cJSON *choice = choices->child; is_clear && choice != NULL; choice = choice->next) {
        const char *own = text_of(choice);
        is_clear = own == NULL || strcmp(own + strspn(own, " "), text) != 0;
    }
    return is_clear;
}

/* NULL, or what is wrong with the record. */
static const char *get_question(mlpc_pool *pool, const cJSON *record, mlpc_question *question) {
    const cJSON *contexts = mlpc_json_get(record, "contexts");
    const cJSON *list = contexts != NULL ? contexts : mlpc_json_get(record, "choices");
    const char *shared =
        text_of(mlpc_json_get(record, contexts != NULL ? "continuation" : "context"));
    if (!cJSON_IsArray(list) || shared == NULL) {
        return "is not a question; " SHAPES;
    }
    question->choice_count = (size_t)cJSON_GetArraySize(list);
    if (question->choice_count < 2 || question->choice_count > MLPC_MAX_CHOICES) {
        return "has too few or too many choices; give 2 to 64";
    }
    if (!get_answer(mlpc_json_get(record, "answer"), list, &question->answer) ||
        question->answer >= question->choice_count) {
        return "its \"answer\" is not one of its choices; give the right one's number, from 0";
    }
    mlpc_choice *choice = question->choices = MLPC_NEW(pool, mlpc_choice, question->choice_count);
    for (const cJSON *item = list->child; choice != NULL && item != NULL;
         item = item->next, choice++) {
        const char *own = text_of(item);
        if (own == NULL || (contexts != NULL ? shared : own)[0] == '\0') {
            return "has a choice that is empty or is not text; " SHAPES;
        }
        *choice = contexts != NULL ? (mlpc_choice){own, shared} : (mlpc_choice){shared, own};
    }
    return NULL;
}

/* NULL, or what is wrong with them. */
static const char *get_images(mlpc_pool *pool, const char *path, const cJSON *record,
                              mlpc_question *question) {
    const cJSON *images = mlpc_record_images(record);
    mlpc_document document = {.path = path};
    const char *fault = images != NULL ? mlpc_document_add_images(pool, images, &document) : NULL;
    question->images = document.images;
    question->image_count = document.image_count;
    return fault != NULL ? mlpc_pool_format(pool, "has %s", fault) : NULL;
}

mlpc_status mlpc_task_read(mlpc_pool *pool, const char *path, const char *encoding, mlpc_task *task,
                           mlpc_error *error) {
    mlpc_source source;
    MLPC_TRY(mlpc_source_open(pool, path, path, encoding, &source, error));
    const mlpc_cursor text = source.text;
    mlpc_json_scanner scanner = mlpc_json_scanner_start(text);
    MLPC_TRY(mlpc_json_scanner_next(&scanner, pool, error));
    MLPC_FAIL_IF(scanner.record == NULL, error, MLPC_ERROR_INPUT, "%s: has no questions; " SHAPES,
                 text.name);
    MLPC_SCOPED_BUFFER questions = {0};
    while (scanner.record != NULL) {
        mlpc_question question = {.line = scanner.line};
        const char *fault = get_question(pool, scanner.record, &question);
        fault = fault != NULL ? fault : get_images(pool, text.name, scanner.record, &question);
        MLPC_TRY(mlpc_pool_check(pool, error));
        if (fault != NULL) {
            return mlpc_fail_at(error, text.name, scanner.line, "%s", fault);
        }
        mlpc_buffer_append(&questions, &question, sizeof question);
        MLPC_TRY(mlpc_json_scanner_next(&scanner, pool, error));
    }
    *task = (mlpc_task){.path = path, .count = questions.size / sizeof(mlpc_question)};
    task->questions = mlpc_buffer_finish(&questions, pool);
    return mlpc_pool_check(pool, error);
}

void mlpc_task_draw(mlpc_task *task, size_t limit, uint64_t seed) {
    mlpc_random random = {seed};
    size_t kept = 0;
    for (size_t index = 0; index < task->count; index++) {
        if (limit == 0 || mlpc_random_below(&random, task->count - index) < limit - kept) {
            task->questions[kept++] = task->questions[index];
        }
    }
    task->count = kept;
}
