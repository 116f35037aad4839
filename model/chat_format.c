#include "model/chat_format.h"

#include <ctype.h>
#include <string.h>

#include "model/tokenizer/unicode.h"

#define THINK "<think>"
#define END_THINK "</think>"
#define NO_THOUGHT THINK "\n\n" END_THINK "\n\n"

static bool is_line_feed(int32_t code_point) {
    return code_point == '\n';
}

static mlpc_span trim(mlpc_span text, mlpc_character_class belongs) {
    return mlpc_span_trim_end(mlpc_span_trim_start(text, belongs), belongs);
}

static void append(mlpc_buffer *text, mlpc_span part) {
    mlpc_buffer_append(text, part.begin, mlpc_span_size(part));
}

static void open_turn(const mlpc_turn_format *turn, const char *role, mlpc_buffer *text) {
    mlpc_buffer_format(text, "%s", turn->before_role);
    for (const unsigned char *letter = (const unsigned char *)role; *letter != '\0'; letter++) {
        const int changed =
            letter == (const unsigned char *)role ? toupper(*letter) : tolower(*letter);
        mlpc_buffer_format(text, "%c", turn->is_prose ? changed : *letter);
    }
    mlpc_buffer_format(text, "%s", turn->after_role);
}

/* What follows the last `tag`, or all of the text. */
static mlpc_span after_last(mlpc_span text, const char *tag) {
    for (const char *found;
         (found = memmem(text.begin, mlpc_span_size(text), tag, strlen(tag))) != NULL;) {
        text.begin = found + strlen(tag);
    }
    return text;
}

/* Takes a logged answer's reasoning out of its content, unless the log has it apart. */
static mlpc_span take_thought(mlpc_text apart, mlpc_span *content) {
    if (apart.bytes != NULL) {
        return (mlpc_span){apart.bytes, apart.bytes + apart.size};
    }
    const char *end =
        memmem(content->begin, mlpc_span_size(*content), END_THINK, strlen(END_THINK));
    if (end == NULL) {
        return mlpc_span_of_string("");
    }
    const mlpc_span thought = after_last((mlpc_span){content->begin, end}, THINK);
    *content = mlpc_span_trim_start(after_last(*content, END_THINK), is_line_feed);
    return thought;
}

/* What the template writes after an answer's header, before the model goes on. */
static const char *opening_of(const mlpc_chat_template *chat, bool thinks) {
    return chat->thought == MLPC_THOUGHT_NONE                 ? ""
           : !thinks                                          ? NO_THOUGHT
           : chat->thought == MLPC_THOUGHT_OPENED_BY_TEMPLATE ? THINK "\n"
                                                              : "";
}

/* Only an answer to the latest question keeps its reasoning. Returns where the model's words begin.
 */
static size_t append_thought(const mlpc_chat_template *chat, const mlpc_conversation *conversation,
                             size_t index, mlpc_span *content, mlpc_buffer *text) {
    const size_t start = text->size;
    const mlpc_span thought = trim(take_thought(conversation->messages[index].reasoning, content),
                                   chat->turn->trims_content ? mlpc_is_python_space : is_line_feed);
    const bool has_thought = mlpc_span_size(thought) > 0;
    size_t question = conversation->count;
    while (question > 0 && !mlpc_has_role(&conversation->messages[question - 1], "user")) {
        question--;
    }
    if (question == 0 || index < question ||
        (chat->thought == MLPC_THOUGHT_OPENED_BY_MODEL && !has_thought &&
         index + 1 < conversation->count)) {
        return start;
    }
    mlpc_buffer_format(text, THINK "\n");
    append(text, thought);
    mlpc_buffer_format(text, "\n" END_THINK "\n\n");
    *content = mlpc_span_trim_start(*content, is_line_feed);
    return start + strlen(opening_of(chat, has_thought));
}

static void append_turn(const mlpc_chat_template *chat, const mlpc_conversation *conversation,
                        size_t index, mlpc_buffer *text) {
    const mlpc_turn_format *turn = chat->turn;
    const mlpc_message *message = &conversation->messages[index];
    mlpc_span content = {message->content.bytes, message->content.bytes + message->content.size};
    content = turn->trims_content ? trim(content, mlpc_is_python_space) : content;
    open_turn(turn, message->role, text);
    if (chat->preface != NULL && index == 0 && mlpc_has_role(message, "system")) {
        mlpc_buffer_format(text, "%s", chat->preface);
    }
    const bool is_answer = mlpc_has_role(message, "assistant");
    const size_t first = is_answer && chat->thought != MLPC_THOUGHT_NONE
                             ? append_thought(chat, conversation, index, &content, text)
                             : text->size;
    if (turn->is_prose && (content.begin == content.end || *content.begin != MLPC_IMAGE_MARK)) {
        mlpc_buffer_format(text, " ");
    }
    append(text, content);
    mlpc_buffer_format(text, "%s", turn->after_content);
    if (is_answer && conversation->answers != NULL) {
        conversation->answers[index] = (mlpc_answer_bytes){first, text->size};
    }
}

static const char *find_fault(const mlpc_chat_template *chat,
                              const mlpc_conversation *conversation) {
    const bool is_strict = chat->thought == MLPC_THOUGHT_OPENED_BY_TEMPLATE;
    bool has_question = false;
    for (size_t index = 0; index < conversation->count && chat->has_tools; index++) {
        const mlpc_message *message = &conversation->messages[index];
        has_question |= mlpc_has_role(message, "user");
        if (!mlpc_has_role(message, "user") && !mlpc_has_role(message, "assistant") &&
            !mlpc_has_role(message, "system")) {
            return "a role other than system, user and assistant";
        }
        if (is_strict && index > 0 && mlpc_has_role(message, "system")) {
            return "a system turn that is not the first";
        }
    }
    return is_strict && !has_question ? "a conversation with no question" : NULL;
}

bool mlpc_chat_template_can_think(const mlpc_chat_template *chat) {
    return chat->thought != MLPC_THOUGHT_NONE;
}

const char *mlpc_chat_template_render(const mlpc_chat_template *chat,
                                      const mlpc_conversation *conversation, mlpc_buffer *text) {
    const char *fault = find_fault(chat, conversation);
    if (fault != NULL) {
        return fault;
    }
    mlpc_buffer_format(text, "%s", chat->bos != NULL ? chat->bos : "");
    const char *system = chat->default_system;
    if (system != NULL &&
        (conversation->count == 0 || !mlpc_has_role(conversation->messages, "system"))) {
        const mlpc_message turn = {"system", .content = {system, strlen(system)}};
        append_turn(chat, &(mlpc_conversation){.messages = &turn, .count = 1}, 0, text);
    }
    for (size_t index = 0; index < conversation->count; index++) {
        append_turn(chat, conversation, index, text);
    }
    if (conversation->opens_answer) {
        open_turn(chat->turn, "assistant", text);
        mlpc_buffer_format(text, "%s", opening_of(chat, conversation->thinks));
    }
    return NULL;
}
