#include "documents/tool_turns.h"

#include "documents/nested.h"

/* A template reads these values as C strings. */
static const char *check_characters(mlpc_pool *pool, const cJSON *value) {
    const char *text = mlpc_json_print(pool, value, false);
    return text != NULL && strpbrk(text, (char[]){MLPC_JSON_NUL, MLPC_JSON_LONE_SURROGATE, 0})
               ? "a NUL or half of a surrogate pair outside the content"
               : NULL;
}

static const char *put_call(mlpc_pool *pool, cJSON *calls, const cJSON *given) {
    const cJSON *function = mlpc_json_get(given, "function");
    function = function != NULL ? function : given;
    if (mlpc_string_member(function, "name") == NULL) {
        return "a tool call without a name";
    }
    cJSON *call = mlpc_json_put_object(calls, NULL);
    if (mlpc_string_member(given, "id") != NULL) {
        mlpc_json_put_string(call, "id", mlpc_string_member(given, "id"));
    }
    mlpc_json_put_string(call, "type", "function");
    cJSON *own = mlpc_json_put_object(call, "function");
    mlpc_json_put_string(own, "name", mlpc_string_member(function, "name"));
    const cJSON *arguments = mlpc_json_unwrap(pool, mlpc_json_get(function, "arguments"));
    if (mlpc_json_has_content(arguments)) {
        mlpc_json_put_copy(own, "arguments", arguments);
    } else {
        mlpc_json_put_object(own, "arguments");
    }
    return NULL;
}

const char *mlpc_read_tool_turn(mlpc_pool *pool, const cJSON *turn, mlpc_message *message) {
    static const char *const result_keys[] = {"tool_call_id", "name"};
    const cJSON *given = mlpc_json_unwrap(pool, mlpc_json_get(turn, "tool_calls"));
    given = mlpc_json_has_content(given) ? given : mlpc_json_get(turn, "function_call");
    const bool is_result = mlpc_has_role(message, "tool");
    if (!is_result && !mlpc_json_has_content(given)) {
        return NULL;
    }
    if (!is_result && !mlpc_has_role(message, "assistant")) {
        return "a tool call that is not the assistant's";
    }
    cJSON *details = mlpc_json_new(pool);
    message->details = details;
    for (size_t index = 0; is_result && index < MLPC_COUNT(result_keys); index++) {
        mlpc_json_put_string(details, result_keys[index],
                             mlpc_string_member(turn, result_keys[index]));
    }
    cJSON *calls = is_result ? NULL : mlpc_json_put_array(details, "tool_calls");
    const char *reason = NULL;
    for (const cJSON *call = cJSON_IsArray(given) ? given->child : given;
         !is_result && call != NULL && reason == NULL; call = call == given ? NULL : call->next) {
        reason = put_call(pool, calls, call);
    }
    return reason != NULL ? reason : check_characters(pool, details);
}

const char *mlpc_read_tools(mlpc_pool *pool, const cJSON *value, const cJSON **tools) {
    value = mlpc_json_unwrap(pool, value);
    *tools = NULL;
    /* A table may have a column of that name for another purpose. */
    if (!mlpc_json_has_content(value) || cJSON_IsString(value)) {
        return NULL;
    }
    if (!cJSON_IsArray(value)) {
        return "tools that are not a list";
    }
    cJSON *list = mlpc_json_put_array(mlpc_json_new(pool), "tools");
    for (const cJSON *tool = value->child; tool != NULL; tool = tool->next) {
        const cJSON *function = mlpc_json_get(tool, "function");
        function = function != NULL ? function : tool;
        if (mlpc_string_member(function, "name") == NULL) {
            return "a tool that is no function with a name";
        }
        cJSON *own = mlpc_json_put_object(list, NULL);
        mlpc_json_put_string(own, "type", "function");
        cJSON *members = mlpc_json_put_object(own, "function");
        for (const cJSON *member = function->child; member != NULL; member = member->next) {
            if (!cJSON_IsNull(member) && strcmp(member->string, "type") != 0) {
                const bool is_anthropic = strcmp(member->string, "input_schema") == 0;
                mlpc_json_put_copy(members, is_anthropic ? "parameters" : member->string, member);
            }
        }
    }
    *tools = list;
    return check_characters(pool, list);
}

const char *mlpc_read_variables(mlpc_pool *pool, const cJSON *value, const cJSON **variables) {
    value = mlpc_json_unwrap(pool, value);
    *variables = mlpc_json_has_content(value) ? value : NULL;
    return *variables == NULL      ? NULL
           : cJSON_IsObject(value) ? check_characters(pool, value)
                                   : "chat_template_kwargs that are not an object";
}
