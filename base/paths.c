#include <libgen.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"

mlpc_path mlpc_path_format(const char *format, ...) {
    mlpc_path path;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path.text, sizeof path.text, format, arguments);
    va_end(arguments);
    return path;
}

mlpc_path mlpc_path_join(const char *folder, const char *name) {
    const size_t length = strlen(folder);
    const bool has_slash = length > 0 && folder[length - 1] == '/';
    return mlpc_path_format("%s%s%s", folder, has_slash ? "" : "/", name);
}

mlpc_path mlpc_path_parent(const char *path) {
    mlpc_path copy = mlpc_path_format("%s", path);
    return mlpc_path_format("%s", dirname(copy.text));
}

mlpc_path mlpc_path_name(const char *path) {
    mlpc_path copy = mlpc_path_format("%s", path);
    return mlpc_path_format("%s", basename(copy.text));
}

bool mlpc_path_stays_inside(const char *relative) {
    for (const char *part = relative;; part++) {
        const size_t length = strcspn(part, "/");
        if (length <= 2 && strspn(part, ".") == length) {
            return false;
        }
        for (const char *end = part + length; part < end; part++) {
            if ((unsigned char)*part < ' ' || *part == '\\') {
                return false;
            }
        }
        if (*part == '\0') {
            return true;
        }
    }
}

bool mlpc_path_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool mlpc_folder_has(const char *folder, const char *name) {
    return mlpc_path_exists(mlpc_path_join(folder, name).text);
}

bool mlpc_path_is_folder(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

bool mlpc_path_same(const char *left, const char *right) {
    struct stat left_facts;
    struct stat right_facts;
    return stat(left, &left_facts) == 0 && stat(right, &right_facts) == 0 &&
           left_facts.st_dev == right_facts.st_dev && left_facts.st_ino == right_facts.st_ino;
}

mlpc_path mlpc_path_nearest(const char *path) {
    mlpc_path nearest = mlpc_path_format("%s", path);
    while (!mlpc_path_exists(nearest.text) && strlen(nearest.text) > strspn(nearest.text, "./")) {
        nearest = mlpc_path_parent(nearest.text);
    }
    return nearest;
}

bool mlpc_path_same_disk(const char *left, const char *right) {
    struct stat left_facts;
    struct stat right_facts;
    return stat(mlpc_path_nearest(left).text, &left_facts) == 0 &&
           stat(mlpc_path_nearest(right).text, &right_facts) == 0 &&
           left_facts.st_dev == right_facts.st_dev;
}

/* Where one part of a path leads from a resolved folder. What does not exist holds no links. */
static mlpc_path follow(const char *folder, const char *part) {
    const mlpc_path joined = mlpc_path_join(folder, part);
    mlpc_path resolved;
    if (realpath(joined.text, resolved.text) != NULL) {
        return resolved;
    }
    if (strcmp(part, "..") == 0) {
        return mlpc_path_parent(folder);
    }
    return strcmp(part, ".") == 0 ? mlpc_path_format("%s", folder) : joined;
}

mlpc_path mlpc_path_resolve(const char *path) {
    mlpc_path resolved = follow(path[0] == '/' ? "/" : ".", ".");
    mlpc_path parts = mlpc_path_format("%s", path);
    char *rest = parts.text;
    for (const char *part; (part = strtok_r(rest, "/", &rest)) != NULL;) {
        resolved = follow(resolved.text, part);
    }
    return mlpc_path_join(resolved.text, "");
}

bool mlpc_path_lies_within(const char *path, const char *folder) {
    const mlpc_path outer = mlpc_path_resolve(folder);
    return strncmp(mlpc_path_resolve(path).text, outer.text, strlen(outer.text)) == 0;
}
