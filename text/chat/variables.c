/* What a template sees of a conversation. Only the special tokens, the usual roles and the images'
 * placeholders count as its own text. */
#include "text/chat/internal.h"
#include "text/jinja/value.h"
#include "text/tokenizer/config.h"

typedef struct scene {
    const mlpc_chat_template *chat;
    const mlpc_conversation *conversation;
    bool shows_images;
} scene;

static void put(jinja_run *run, jinja_dict *dict, const char *key, jinja_value value) {
    mlpc_jinja_put(run, dict, mlpc_jinja_word(key), value);
}

static jinja_value make_part(jinja_run *run, const char *type, const jinja_text *text) {
    jinja_dict *part = JINJA_NEW(run, jinja_dict, 1);
    put(run, part, "type", mlpc_jinja_word(type));
    if (text != NULL) {
        put(run, part, "text", mlpc_jinja_string(*text));
    }
    return mlpc_jinja_dict(part);
}

static jinja_value make_content(jinja_run *run, const scene *given, mlpc_text content,
                                mlpc_jinja_source source) {
    jinja_text rest = mlpc_jinja_text_from(run, content.bytes, content.size, source);
    jinja_text text = mlpc_jinja_literal("");
    jinja_list parts = {0};
    for (const char *mark; (mark = memchr(rest.bytes, MLPC_IMAGE_MARK, rest.size)) != NULL;) {
        const jinja_text before = mlpc_jinja_part(rest, 0, (size_t)(mark - rest.bytes));
        const char *token = given->conversation->image_token;
        if (given->shows_images) {
            if (before.size > 0) {
                mlpc_jinja_push(run, &parts, make_part(run, "text", &before));
            }
            mlpc_jinja_push(run, &parts, make_part(run, "image", NULL));
        } else {
            mlpc_jinja_append(run, &text, before);
            mlpc_jinja_append(run, &text, mlpc_jinja_literal(token != NULL ? token : ""));
        }
        rest = mlpc_jinja_part(rest, before.size + 1, rest.size);
    }
    mlpc_jinja_append(run, &text, rest);
    if (parts.count == 0 && !given->chat->wants_parts) {
        return mlpc_jinja_string(text);
    }
    if (parts.count == 0 || text.size > 0) {
        mlpc_jinja_push(run, &parts, make_part(run, "text", &text));
    }
    return mlpc_jinja_sequence(run, JINJA_LIST, parts);
}

/* Some templates make a control token of the role, as in <|user|>. */
static jinja_value make_role(jinja_run *run, const mlpc_message *message,
                             mlpc_jinja_source source) {
    static const char *const roles[] = {"system", "developer", "user", "assistant", "tool"};
    for (size_t index = 0; index < MLPC_COUNT(roles); index++) {
        source = mlpc_has_role(message, roles[index]) ? MLPC_JINJA_TEMPLATE : source;
    }
    return mlpc_jinja_string(
        mlpc_jinja_text_from(run, message->role, strlen(message->role), source));
}

static void put_members(jinja_run *run, jinja_dict *dict, const cJSON *object, bool keeps_nulls,
                        mlpc_jinja_source source) {
    for (const cJSON *member = cJSON_IsObject(object) ? object->child : NULL; member != NULL;
         member = member->next) {
        if (keeps_nulls || !cJSON_IsNull(member)) {
            mlpc_jinja_put(run, dict,
                           mlpc_jinja_string(mlpc_jinja_text_from(run, member->string,
                                                                  strlen(member->string), source)),
                           mlpc_jinja_from_json(run, member, source));
        }
    }
}

/* Transformers gives reasoning two names, and leaves out what is null. */
static jinja_value make_message(jinja_run *run, const scene *given, size_t index) {
    const mlpc_conversation *conversation = given->conversation;
    const mlpc_message *message = &conversation->messages[index];
    const mlpc_jinja_source source = (mlpc_jinja_source)(MLPC_SOURCE_FIRST_MESSAGE + index);
    const jinja_value reasoning = mlpc_jinja_string(
        mlpc_jinja_text_from(run, message->reasoning.bytes, message->reasoning.size, source));
    jinja_dict *dict = JINJA_NEW(run, jinja_dict, 1);
    if (message->reasoning.bytes != NULL) {
        put(run, dict, "thinking", reasoning);
    }
    put(run, dict, "role", make_role(run, message, source));
    if (message->content.bytes != NULL) {
        put(run, dict, "content", make_content(run, given, message->content, source));
    }
    if (message->reasoning.bytes != NULL) {
        put(run, dict, "reasoning_content", reasoning);
    }
    put_members(run, dict, message->details, false, source);
    return mlpc_jinja_dict(dict);
}

static void put_special_tokens(jinja_run *run, jinja_dict *variables, const cJSON *config) {
    const cJSON *item;
    cJSON_ArrayForEach(item, config) {
        if (mlpc_key_names_token(item->string) && mlpc_token_content(item) != NULL) {
            put(run, variables, item->string, mlpc_jinja_word(mlpc_token_content(item)));
        }
    }
}

static void define(jinja_run *run, jinja_dict *variables, const void *context) {
    const scene *given = context;
    const mlpc_conversation *conversation = given->conversation;
    if (conversation->count > UINT16_MAX - MLPC_SOURCE_FIRST_MESSAGE) {
        mlpc_jinja_fail(run, MLPC_JINJA_LIMIT, "it is given more than %d messages",
                        UINT16_MAX - MLPC_SOURCE_FIRST_MESSAGE);
    }
    jinja_list messages = {0};
    for (size_t index = 0; index < conversation->count; index++) {
        mlpc_jinja_push(run, &messages, make_message(run, given, index));
    }
    put_special_tokens(run, variables, given->chat->config);
    put(run, variables, "tools",
        mlpc_jinja_from_json(run, conversation->extras.tools, MLPC_SOURCE_VARIABLES));
    put(run, variables, "documents", mlpc_jinja_none());
    put(run, variables, "add_generation_prompt", mlpc_jinja_boolean(conversation->opens_answer));
    put(run, variables, "enable_thinking", mlpc_jinja_boolean(conversation->thinks));
    put_members(run, variables, conversation->extras.variables, true, MLPC_SOURCE_VARIABLES);
    put(run, variables, "messages", mlpc_jinja_sequence(run, JINJA_LIST, messages));
}

mlpc_status mlpc_chat_run(const mlpc_chat_template *chat, const mlpc_conversation *conversation,
                          bool shows_images, mlpc_jinja_output *output, mlpc_error *error) {
    const mlpc_jinja_job job = {define, &(scene){chat, conversation, shows_images},
                                conversation->now != 0 ? conversation->now : chat->loaded,
                                MLPC_JINJA_LIMITS};
    return mlpc_jinja_render(conversation->extras.tools != NULL ? chat->for_tools : chat->usual,
                             &job, output, error);
}
