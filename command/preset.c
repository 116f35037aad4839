#include "command/preset.h"

#include <string.h>

#include "documents/json_scanner.h"
#include "documents/source.h"

mlpc_status mlpc_preset_read(mlpc_command *command, const char *path, cJSON **root,
                             mlpc_error *error) {
    mlpc_cursor text;
    MLPC_TRY(mlpc_settings_open(&command->pool, path, &text, error));
    mlpc_json_scanner scanner = mlpc_json_scanner_start(text);
    const bool is_list = scanner.in_array;
    MLPC_TRY(mlpc_json_scanner_next(&scanner, &command->pool, error));
    *root = scanner.record;
    MLPC_TRY(mlpc_json_scanner_next(&scanner, &command->pool, error));
    MLPC_FAIL_IF(
        is_list || !cJSON_IsObject(*root) || scanner.record != NULL, error, MLPC_ERROR_INPUT,
        "%s: should hold a JSON object, such as {\"tau\": 0.003}, and nothing else", text.name);
    return MLPC_OK;
}

/* A list of numbers becomes "2,4,5", as --layers takes it. NULL for what no flag takes. */
static const char *text_of(mlpc_pool *pool, const cJSON *value) {
    if (!cJSON_IsArray(value)) {
        return cJSON_IsNumber(value) ? mlpc_json_print(pool, value, false)
                                     : cJSON_GetStringValue(value);
    }
    mlpc_buffer text = {0};
    const cJSON *item = value->child;
    for (; cJSON_IsNumber(item); item = item->next) {
        mlpc_buffer_format(&text, "%s%g", item == value->child ? "" : ",", item->valuedouble);
    }
    const char *list = mlpc_buffer_finish(&text, pool);
    return item == NULL ? list : NULL;
}

static mlpc_status apply_member(mlpc_command *command, const cJSON *member, mlpc_flag_range range,
                                mlpc_error *error) {
    mlpc_path name = mlpc_path_format("--%s", member->string);
    for (char *mark = strchr(name.text, '_'); mark != NULL; mark = strchr(mark, '_')) {
        *mark = '-';
    }
    const mlpc_flag *flags = (mlpc_flag *)command->flags.data;
    const mlpc_flag *flag =
        mlpc_flags_find(flags + range.first, range.end - range.first, name.text);
    MLPC_FAIL_IF(flag == NULL || flag->type == MLPC_FLAG_TEXTS, error, MLPC_ERROR_INPUT,
                 "is not a flag that can be set here; check it against --help, and give files and "
                 "outputs on the command line");
    if (command->given[flag - flags] || cJSON_IsNull(member)) {
        return MLPC_OK;
    }
    if (flag->type == MLPC_FLAG_SWITCH) {
        MLPC_FAIL_IF(!cJSON_IsBool(member), error, MLPC_ERROR_INPUT, "give true or false");
        *(bool *)flag->value = cJSON_IsTrue(member);
        return MLPC_OK;
    }
    const char *text = text_of(&command->pool, member);
    MLPC_TRY(mlpc_pool_check(&command->pool, error));
    return mlpc_flag_set(flag, text, error);
}

mlpc_status mlpc_preset_apply(mlpc_command *command, const char *path, const cJSON *object,
                              mlpc_flag_range range, mlpc_error *error) {
    for (const cJSON *member = object->child; member != NULL; member = member->next) {
        const bool is_flag = strcmp(member->string, "description") != 0 &&
                             strcmp(member->string, MLPC_PRESET_TABLES) != 0;
        const mlpc_status status = is_flag ? apply_member(command, member, range, error) : MLPC_OK;
        if (status != MLPC_OK) {
            mlpc_error_prepend(error, "%s: \"%s\": ", path, member->string);
            return status;
        }
    }
    return MLPC_OK;
}
