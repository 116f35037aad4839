/* What follows from pack's flags: their defaults, and the set's name. */
#include "pack/options.h"
#include "base/size.h"

/* The weights take about half of a plan's KL, so the table is searched for the other half. That it
 * then has no layers is no failure. */
static void share_limits(mlpc_pack_options *options) {
    /* People's prose has about 1.4 times the KL of the model's own general text. */
    const double foreign_share = 0.8;
    const bool searches = !isnan(options->max_kl) || isnan(options->tau);
    options->plan_kl = isnan(options->max_kl) ? MLPC_DEFAULT_KL : options->max_kl;
    options->plan_foreign_kl =
        isnan(options->max_foreign_kl) ? foreign_share * options->plan_kl : options->max_foreign_kl;
    options->max_kl = searches ? options->plan_kl / 2 : NAN;
    options->max_foreign_kl = searches ? options->plan_foreign_kl / 4 : NAN;
    options->is_default_kl = searches;
}

mlpc_status mlpc_pack_settle(mlpc_pack_options *options, mlpc_error *error) {
    enum { USUAL_BUDGET = 32 << 20 };
    const double usual_cap = 0.1;
    MLPC_FAIL_IF(options->no_certificate && !isnan(options->alpha), error, MLPC_ERROR_USAGE,
                 "--alpha and --no-certificate contradict each other; give one");
    MLPC_FAIL_IF(
        options->fastest && options->partial == MLPC_PARTIAL_ON, error, MLPC_ERROR_USAGE,
        "--partial on needs BF16 or INT8 weights, and --fastest chooses narrower ones; give one");
    if (options->fastest) {
        options->partial = MLPC_PARTIAL_OFF;
        share_limits(options);
    }
    if (isnan(options->tau) && isnan(options->max_kl)) {
        options->max_kl = MLPC_DEFAULT_KL;
        options->is_default_kl = true;
    }
    MLPC_FAIL_IF(
        isnan(options->max_kl) && !isnan(options->max_foreign_kl), error, MLPC_ERROR_USAGE,
        "--max-foreign-kl limits the search, and --tau alone makes none; give --max-kl too");
    /* Foreign traffic gains little from the table, so it should lose less. */
    if (isnan(options->max_foreign_kl)) {
        options->max_foreign_kl = options->max_kl / 2;
    }
    if (isnan(options->tau)) {
        options->tau = usual_cap;
    }
    if (options->budget == 0) {
        options->budget = options->total_budget > 0 ? options->total_budget : USUAL_BUDGET;
    }
    return MLPC_OK;
}

mlpc_path mlpc_pack_table_name(const mlpc_pack_options *options) {
    if (options->table != NULL) {
        return mlpc_path_format("%s", options->table);
    }
    static const char *const units[] = {"b", "kib", "mib", "gib"};
    const bool is_total = options->total_budget > 0;
    size_t count = is_total ? options->total_budget : options->budget;
    size_t unit = 0;
    for (; count % 1024 == 0 && unit + 1 < MLPC_COUNT(units); unit++) {
        count /= 1024;
    }
    return mlpc_path_format("cache_%zu%s%s", count, units[unit], is_total ? "_total" : "");
}
