/* collect's flags and report, which `build` shares. */
#include <stdlib.h>

#include "collect/collect.h"

void mlpc_collect_add_flags(mlpc_command *command, mlpc_collect_options *options) {
    mlpc_add_workload_flags(command, &options->workload);
    mlpc_add_batch_flags(command, &options->workload);
    mlpc_add_sampling_flags(command, &options->workload.sampling);
    const char *rows_help = mlpc_pool_format(
        &command->pool, "the most rows for each layer, drawn across documents (default %zu)",
        options->max_rows);
    const mlpc_flag flags[] = {
        MLPC_FLAG(TEXT, "--group-by", "FIELD", &options->workload.source.group_by,
                  "keep documents that share this field in one split"),
        MLPC_FLAG(TEXT, "--layers", "LIST", &options->layers, "such as 2,4-29 (default: all)"),
        MLPC_RANGE_FLAG(WHOLE, "--max-rows", "N", &options->max_rows, 1, UINT32_MAX,
                        rows_help != NULL ? rows_help : ""),
    };
    MLPC_ADD_FLAGS(command, flags);
}

void mlpc_add_shard_flag(mlpc_command *command, const char **shard) {
    *shard = "0/1";
    const mlpc_flag flags[] = {
        MLPC_FLAG(TEXT, "--shard", "i/N", shard,
                  "run one of N shares of the documents; i counts from 0 or from 1")};
    MLPC_ADD_FLAGS(command, flags);
}

/* Schedulers count from 0 or from 1, so N/N is 0/N and both cover every shard. */
mlpc_status mlpc_shard_parse(const char *text, mlpc_shard *shard, mlpc_error *error) {
    const char *digits = "0123456789";
    const size_t length = strspn(text, digits);
    const char *rest = text + length + (text[length] == '/');
    const size_t index = strtoull(text, NULL, 10);
    const size_t count = strtoull(rest, NULL, 10);
    MLPC_FAIL_IF(length == 0 || rest[strspn(rest, digits)] != '\0' || count == 0 ||
                     count > MLPC_MAX_SHARDS || index > count,
                 error, MLPC_ERROR_USAGE,
                 "--shard %s: give i/N, such as 2/8, with i at most N and N at most %d", text,
                 MLPC_MAX_SHARDS);
    *shard = (mlpc_shard){.index = index % count, .count = count};
    return MLPC_OK;
}

void mlpc_collect_report_bound(size_t rows, mlpc_report report) {
    mlpc_json_put_size(report.json, "rows", rows);
    mlpc_buffer_format(report.text, "Rows: at most %zu for each layer\n", rows);
}

void mlpc_collect_report(const mlpc_collect_result *result, mlpc_report report) {
    const size_t read = result->used + result->dropped;
    cJSON *documents = mlpc_json_put_object(report.json, "documents");
    mlpc_json_put_size(documents, "read", read);
    mlpc_json_put_size(documents, "used", result->used);
    mlpc_json_put_size(documents, "dropped", result->dropped);
    mlpc_json_put_size(report.json, "distinct_documents", result->distinct);
    mlpc_json_put_size(report.json, "tokens", result->tokens);
    mlpc_json_put_size(report.json, "rows", result->rows);
    mlpc_buffer_format(report.text,
                       "Collected %zu rows for each of %zu layers from %zu tokens.\n"
                       "Documents: %zu read, %zu used (%zu distinct), %zu dropped.\n",
                       result->rows, result->layer_count, result->tokens, read, result->used,
                       result->distinct, result->dropped);
    cJSON *reasons = mlpc_json_put_object(report.json, "drop_reasons");
    for (const mlpc_drop *drop = result->drops; drop < result->drops + result->drop_count; drop++) {
        mlpc_json_put_size(reasons, drop->reason, drop->count);
        mlpc_buffer_format(report.text, "  %zu: %s\n", drop->count, drop->reason);
    }
}
