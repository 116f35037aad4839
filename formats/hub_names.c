#include "formats/hub_names.h"

#include <string.h>

#include "base/files.h"
#include "base/hash.h"

#define WORD_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

enum { MAX_PART_LENGTH = 96, MAX_RELATIVE_LENGTH = 255 };

static bool is_hex(const char *text, size_t length) {
    return strspn(text, "0123456789abcdef") == length && text[length] == '\0';
}

bool mlpc_commit_parse(const char *text, mlpc_commit *commit) {
    if (!is_hex(text, MLPC_COMMIT_LENGTH)) {
        return false;
    }
    memcpy(commit->hex, text, sizeof commit->hex);
    return true;
}

static bool is_name_part(const char *part, size_t length) {
    return length > 0 && length <= MAX_PART_LENGTH &&
           strspn(part, WORD_CHARACTERS ".-") == length && strchr(".-", part[0]) == NULL &&
           strchr(".-", part[length - 1]) == NULL;
}

bool mlpc_hub_is_repository(const char *text) {
    /* In the cache, "--" stands for the slash. */
    if (strstr(text, "--") != NULL || strstr(text, "..") != NULL) {
        return false;
    }
    const size_t first = strcspn(text, "/");
    return is_name_part(text, first) &&
           (text[first] == '\0' || is_name_part(text + first + 1, strlen(text + first + 1)));
}

bool mlpc_hub_is_relative(const char *text) {
    return strlen(text) <= MAX_RELATIVE_LENGTH && mlpc_path_stays_inside(text);
}

bool mlpc_hub_is_etag(const char *text) {
    return is_hex(text, MLPC_COMMIT_LENGTH) || is_hex(text, MLPC_DIGEST_LENGTH);
}
