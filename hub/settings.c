#include "hub/settings.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define DEFAULT_ENDPOINT "https://huggingface.co"
#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
#define SPACES " \t\r\n"

enum {
    DEFAULT_QUERY_SECONDS = 10,
    DEFAULT_STALL_SECONDS = 30,
    MAX_SECONDS = 600,
    MAX_TOKEN_BYTES = 16384
};

static const char *variable(const char *name, const char *fallback) {
    const char *value = getenv(name);
    return value != NULL && value[0] != '\0' ? value : fallback;
}

static bool is_true(const char *value) {
    return strcmp(value, "1") == 0 || strcasecmp(value, "on") == 0 ||
           strcasecmp(value, "yes") == 0 || strcasecmp(value, "true") == 0;
}

static long seconds_variable(const char *name, long fallback) {
    const long seconds = strtol(variable(name, "0"), NULL, 10);
    if (seconds <= 0) {
        return fallback;
    }
    return seconds < MAX_SECONDS ? seconds : MAX_SECONDS;
}

/* A leading "~" stays if the user has no home folder. */
static mlpc_path expand_home(const char *path) {
    if (path[0] != '~' || (path[1] != '/' && path[1] != '\0')) {
        return mlpc_path_format("%s", path);
    }
    const char *home = variable("HOME", NULL);
    if (home == NULL) {
        const struct passwd *user = getpwuid(getuid());
        home = user != NULL ? user->pw_dir : "~";
    }
    return mlpc_path_format("%s%s", home, path + 1);
}

/* $NAME and ${NAME}, which reach us from .env files. An unset one stays, as in Python. */
static mlpc_path expand(const char *path) {
    const mlpc_path given = expand_home(path);
    mlpc_path done = {""};
    const char *rest = given.text;
    for (const char *mark; (mark = strchr(rest, '$')) != NULL;) {
        const bool is_braced = mark[1] == '{';
        const char *name = mark + 1 + is_braced;
        const char *end = name + strspn(name, NAME_LETTERS);
        const char *value = is_braced && *end != '}'
                                ? NULL
                                : getenv(mlpc_path_format("%.*s", (int)(end - name), name).text);
        done = mlpc_path_format("%s%.*s%s", done.text, (int)(mark - rest), rest,
                                value != NULL ? value : "$");
        rest = value != NULL ? end + is_braced : mark + 1;
    }
    return mlpc_path_format("%s%s", done.text, rest);
}

static mlpc_path path_variable(const char *name, const char *folder, const char *default_name) {
    return expand(variable(name, mlpc_path_join(folder, default_name).text));
}

/* A wheel carries Debian's libcurl, which knows only Debian's place. */
static const char *foreign_certificates(void) {
    static const char *const places[] = {"/etc/pki/tls/certs/ca-bundle.crt",
                                         "/etc/ssl/ca-bundle.pem"};
    for (size_t index = 0; index < MLPC_COUNT(places); index++) {
        if (mlpc_path_exists(places[index]) &&
            !mlpc_path_exists("/etc/ssl/certs/ca-certificates.crt")) {
            return places[index];
        }
    }
    return NULL;
}

mlpc_status mlpc_hub_settings_read(mlpc_hub_settings *settings, mlpc_error *error) {
    const mlpc_path home =
        path_variable("HF_HOME", variable("XDG_CACHE_HOME", "~/.cache"), "huggingface");
    const mlpc_path older_cache = path_variable("HUGGINGFACE_HUB_CACHE", home.text, "hub");
    *settings = (mlpc_hub_settings){
        .cache = expand(variable("HF_HUB_CACHE", older_cache.text)),
        .endpoint = mlpc_path_format("%s", variable("HF_ENDPOINT", DEFAULT_ENDPOINT)),
        .token_file = path_variable("HF_TOKEN_PATH", home.text, "token"),
        .certificates =
            variable("CURL_CA_BUNDLE", variable("SSL_CERT_FILE", foreign_certificates())),
        .certificate_folder = variable("SSL_CERT_DIR", NULL),
        .query_seconds = seconds_variable("HF_HUB_ETAG_TIMEOUT", DEFAULT_QUERY_SECONDS),
        .stall_seconds = seconds_variable("HF_HUB_DOWNLOAD_TIMEOUT", DEFAULT_STALL_SECONDS),
        .offline = is_true(variable("HF_HUB_OFFLINE", variable("TRANSFORMERS_OFFLINE", ""))),
    };
    char *endpoint = settings->endpoint.text;
    for (size_t end = strlen(endpoint); end > 0 && endpoint[end - 1] == '/'; end--) {
        endpoint[end - 1] = '\0';
    }
    MLPC_FAIL_IF(settings->cache.text[0] == '~', error, MLPC_ERROR_INPUT,
                 "%s: cannot find that home folder; set HF_HOME to a full path for downloads",
                 settings->cache.text);
    return MLPC_OK;
}

mlpc_status mlpc_hub_token_read(mlpc_pool *pool, const mlpc_hub_settings *settings,
                                const char **token, mlpc_error *error) {
    *token = NULL;
    if (is_true(variable("HF_HUB_DISABLE_IMPLICIT_TOKEN", ""))) {
        return MLPC_OK;
    }
    const char *source = variable("HF_TOKEN", NULL) != NULL ? "HF_TOKEN" : "HUGGING_FACE_HUB_TOKEN";
    const char *text = variable(source, "");
    if (text[0] == '\0' && mlpc_path_exists(settings->token_file.text)) {
        source = settings->token_file.text;
        char *bytes;
        size_t size;
        MLPC_TRY(mlpc_file_read(pool, source, MAX_TOKEN_BYTES, &bytes, &size, error));
        text = bytes;
    }
    text += strspn(text, SPACES);
    const size_t length = strcspn(text, SPACES);
    /* A line break inside it would end the HTTP header. */
    MLPC_FAIL_IF(length > MAX_TOKEN_BYTES || text[length + strspn(text + length, SPACES)] != '\0',
                 error, MLPC_ERROR_INPUT,
                 "%s: should hold one access token and nothing else; copy the token again", source);
    if (length > 0) {
        *token = mlpc_pool_format(pool, "%.*s", (int)length, text);
    }
    return mlpc_pool_check(pool, error);
}
