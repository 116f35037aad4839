/* The names of columns and JSON members: which to look for, and how loosely. */
#ifndef MLPC_FORMATS_DOCUMENTS_FIELDS_H
#define MLPC_FORMATS_DOCUMENTS_FIELDS_H

#include "formats/documents.h"

#define MLPC_USUAL_FIELDS "text, prompt, question, messages or input_ids"

/* The name to try at `rank`, best first: `column` alone or, if that is NULL, the usual names.
 * NULL after the last. */
const char *mlpc_field_candidate(const char *column, size_t rank);

/* Ignores case and surrounding space, and takes space, hyphen and underscore as one. */
bool mlpc_field_matches(const char *name, const char *wanted);

/* The rank of the candidate that `name` matches, or SIZE_MAX. */
size_t mlpc_field_rank(const char *name, const char *column);

/* Finds `wanted` among names offered one by one. An exact match beats loose ones. */
typedef struct mlpc_field_search {
    const char *wanted;
    size_t match_count; /* above 1, the choice is ambiguous */
    bool is_exact;
} mlpc_field_search;

/* True if `name` is the best match so far. */
bool mlpc_field_offer(mlpc_field_search *search, const char *name);

/* Names for a message, quoted and shortened. Start with `{0}`. */
typedef struct mlpc_field_list {
    char text[400];
    bool is_full;
} mlpc_field_list;

/* Does nothing for a name that is there already. */
void mlpc_field_list_add(mlpc_field_list *list, const char *name);

#endif
