#include "documents/fields.h"

#include <string.h>
#include <utf8proc.h>

#include "documents/cursor.h"

enum { SHOWN_NAME_BYTES = 48 };

const char *mlpc_column_candidate(const char *column, size_t rank) {
    static const char *const usual[MLPC_USUAL_FIELD_COUNT] = {"text", "prompt", "question",
                                                              "messages", "input_ids"};
    if (column != NULL) {
        return rank == 0 ? column : NULL;
    }
    return rank < MLPC_COUNT(usual) ? usual[rank] : NULL;
}

/* Takes a character from text that is not empty. A byte that is not UTF-8 reads as '?'. */
static int32_t take_character(mlpc_text *text) {
    int32_t code;
    const utf8proc_ssize_t length =
        utf8proc_iterate((const uint8_t *)text->bytes, (utf8proc_ssize_t)text->size, &code);
    const size_t size = length > 0 ? (size_t)length : 1;
    *text = (mlpc_text){text->bytes + size, text->size - size};
    return length > 0 ? code : '?';
}

static int32_t fold(int32_t code) {
    const bool joins_words =
        code == '-' || code == '_' || utf8proc_category(code) == UTF8PROC_CATEGORY_ZS;
    return joins_words ? ' ' : utf8proc_tolower(code);
}

bool mlpc_column_matches(const char *name, const char *wanted) {
    mlpc_text left = mlpc_text_trim((mlpc_text){name, strlen(name)});
    mlpc_text right = mlpc_text_trim((mlpc_text){wanted, strlen(wanted)});
    while (left.size > 0 && right.size > 0) {
        if (fold(take_character(&left)) != fold(take_character(&right))) {
            return false;
        }
    }
    return left.size == 0 && right.size == 0;
}

size_t mlpc_column_rank(const char *name, const char *column) {
    const char *candidate;
    for (size_t rank = 0; (candidate = mlpc_column_candidate(column, rank)) != NULL; rank++) {
        if (mlpc_column_matches(name, candidate)) {
            return rank;
        }
    }
    return SIZE_MAX;
}

static bool is_other_name(const char *name) {
    static const char *const names[] = {
        "body",          "chat",        "comment",      "comments", "content",   "conversation",
        "conversations", "data",        "description",  "document", "documents", "input",
        "inputs",        "instruction", "instructions", "message",  "prompts",   "queries",
        "query",         "questions",   "request",      "requests", "review",    "reviews",
        "sentence",      "sentences",   "texts",        "ticket",   "tickets",   "utterance",
        "utterances"};
    for (size_t index = 0; index < MLPC_COUNT(names); index++) {
        if (mlpc_column_matches(name, names[index])) {
            return true;
        }
    }
    return false;
}

bool mlpc_column_names_text(const char *name) {
    /* As in customer_message. */
    const char *joint = strchr(name, ' ') == NULL ? strrchr(name, '_') : NULL;
    const char *word = joint != NULL ? joint + 1 : name;
    return mlpc_column_rank(word, NULL) != SIZE_MAX || is_other_name(word);
}

bool mlpc_column_offer(mlpc_column_search *search, const char *name) {
    const bool is_exact = strcmp(name, search->wanted) == 0;
    if (!is_exact && (search->is_exact || !mlpc_column_matches(name, search->wanted))) {
        return false;
    }
    search->match_count = is_exact == search->is_exact ? search->match_count + 1 : 1;
    search->is_exact = is_exact;
    return true;
}

void mlpc_column_list_add(mlpc_column_list *list, const char *name) {
    char shown[SHOWN_NAME_BYTES + sizeof "\"....\""] = "\"";
    size_t size = 1;
    mlpc_text rest = {name, strlen(name)};
    while (rest.size > 0 && size < SHOWN_NAME_BYTES - 3) {
        const int32_t code = take_character(&rest);
        size += (size_t)utf8proc_encode_char(code < ' ' ? ' ' : code, (uint8_t *)shown + size);
    }
    snprintf(shown + size, sizeof shown - size, "%s\"", rest.size > 0 ? "..." : "");
    if (list->is_full || strstr(list->text, shown) != NULL) {
        return;
    }
    const size_t used = strlen(list->text);
    list->is_full = used + sizeof shown + sizeof ", , ..." > sizeof list->text;
    snprintf(list->text + used, sizeof list->text - used, "%s%s", used > 0 ? ", " : "",
             list->is_full ? "..." : shown);
}
